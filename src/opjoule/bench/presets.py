"""Files of rigs: a user's own, and the presets that ship in the package."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from opjoule.common.errors import OpjouleError


def read_rigs(path: Path) -> dict[str, dict[str, Any]]:
    """Each rig's settings by its name, from a YAML file. They may stand under the key `rigs`."""
    try:
        rigs = YAML(typ="safe", pure=True).load(path) or {}
    except (OSError, YAMLError, ValueError) as error:
        raise OpjouleError(f"The file of rigs {path} cannot be read:\n{error}") from error
    if isinstance(rigs, dict) and list(rigs) == ["rigs"]:
        rigs = rigs["rigs"] or {}
    if not isinstance(rigs, dict) or not all(isinstance(v, dict | None) for v in rigs.values()):
        raise OpjouleError(
            f"{path} must give each rig's settings under its name, as in "
            "`my-pi: {base: pi4, shunt_ohm: 0.01}`."
        )
    return {str(name): settings or {} for name, settings in rigs.items()}


PRESETS = read_rigs(Path(__file__).with_suffix(".yaml"))


def is_model(found: str, expected: str) -> bool:
    """By whole words, since a Raspberry Pi 400 is no Raspberry Pi 4."""
    return f"{found} ".startswith(f"{expected} ")


def preset_for(model: str | None) -> str | None:
    """The name of the preset for the board that calls itself `model`."""
    for name, preset in PRESETS.items():
        if model and "board_model" in preset and is_model(model, preset["board_model"]):
            return name
    return None
