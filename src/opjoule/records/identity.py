"""When two campaigns measured the same thing: the same rig, and the same model.

A rig is its physical settings, its machine and its kernels. Campaigns pool when their rigs have one
name and one identity. A key without a value is left out, so a new setting whose default is None
keeps old and new campaigns together. A model is its file, at a signature and input shapes.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from opjoule.common.files import sha256_json
from opjoule.graph.file import ModelKey

Identity = dict[str, str | int | float | bool]
STORED_SHAPES = "stored"  # in the column `shapes`, for a file that was not resized

# A label prefers the keys that come first here. Any other key is written with its value.
_WORDS: dict[str, Callable[[Any], str]] = {
    "frequency_hz": lambda hz: f"{hz / 1e9:.9g} GHz" if hz >= 5e8 else f"{hz / 1e6:.9g} MHz",
    "threads": lambda count: f"{count} thread{'s' * (count != 1)}",
    "target": "{} target".format,
    "meter": lambda name: "no meter" if name == "none" else f"{name} meter",
    "timing": "{} timing".format,
    "kernels": "{} kernels".format,
    "arena_in": lambda place: f"arena in {place.upper()}",
    "weights_in": lambda place: f"weights in {place.upper()}",
    "inputs_in": lambda place: f"inputs in {place.upper()}",
    "governor": "{} governor".format,
    "inference_core": "core {}".format,
    "shunt_ohm": lambda ohm: f"{ohm * 1e3:.9g} mΩ shunt",
    "machine": lambda name: f"machine {name[:6]}",
}


def rig_identity(
    physical: Mapping[str, Any], machine: str, software: Mapping[str, str]
) -> Identity:
    """A board's kernels are chosen when its firmware is built, so they are no setting."""
    facts = {**physical, "machine": machine, "kernels": software.get("kernels")}
    return {key: value for key, value in facts.items() if value is not None}


def file_digest(sha256: str, bank_sha256: str) -> str:
    """Stands for one file with its examples, in a campaign's `files`."""
    return sha256_json([sha256, bank_sha256])[:16]


def shapes_cell(key: ModelKey) -> str:
    return json.dumps(key.shapes, separators=(",", ":")) if key.shapes else STORED_SHAPES


def measured_key(row: Mapping[str, Any]) -> ModelKey | None:
    """What a row of models.csv was measured as, to compare with `Profile.key()`.

    None where its shapes were not recorded. A campaign always runs the first signature.
    """
    if (cell := row.get("shapes")) == STORED_SHAPES:
        return ModelKey(row["sha256"])
    with suppress(TypeError, ValueError, OverflowError):
        shapes = tuple(tuple(map(int, shape)) for shape in json.loads(cell or ""))
        return ModelKey(row["sha256"], shapes=shapes)
    return None


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """A phrase for each key whose value has changed."""
    return [
        f"{key}: {_shown(then.get(key))} then, {_shown(now.get(key))} now"
        for key in {**then, **now}
        if then.get(key) != now.get(key)
    ]


def rig_labels(rigs: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """For each name and identity, the name and what it takes to tell it from its namesakes."""
    telling = {
        name: _telling_keys([identity for other, identity in rigs if other == name])
        for name in {name for name, _ in rigs}
    }
    return [
        ", ".join([name, *(_words(key, identity.get(key)) for key in telling[name])])
        for name, identity in rigs
    ]


def _telling_keys(identities: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each key that parts some identities which the keys before it leave together."""

    def groups(keys: Sequence[str]) -> int:
        return len({tuple(map(identity.get, keys)) for identity in identities})

    others = {key for identity in identities for key in identity} - set(_WORDS)
    telling: list[str] = []
    for key in [*_WORDS, *sorted(others)]:
        if groups([*telling, key]) > groups(telling):
            telling.append(key)
    return telling


def _words(key: str, value: Any) -> str:
    if key in _WORDS and value is not None:
        return _WORDS[key](value)
    return f"{key} {_shown(value)}"


def _shown(value: Any) -> str:
    if value is None:
        return "not set"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
