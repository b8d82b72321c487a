"""All that opjoule knows of older formats. They are upgraded in memory, and the files stay.

Format 1 is that of release 0.1.0. Format 2 gave a campaign its rig's identity, steady timing and
top-ups, and a freeze other precisions and an artifact's `inputs` and `replicate_of`.
"""

import csv
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opjoule.common.cells import unguard
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json
from opjoule.records.identity import STORED_SHAPES, Identity, file_digest, rig_identity

if TYPE_CHECKING:  # a freeze and a rig's settings are read without it
    import pandas as pd

FORMAT_VERSION = 2  # of campaigns and freezes
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

# Format 1 stored every setting and no marks. These were physical, by the part that had them.
_PHYSICAL_OF_RIG = ("target", "meter", "board", "inference_core", "frequency_hz")
_PHYSICAL_OF_PART = {
    "serial": ("arena_in", "weights_in", "inputs_in", "arena_bytes"),
    "ina226": ("logger_core", "poll_s", "shunt_ohm"),
    "nano": ("shunt_ohm",),
    "powercap": ("logger_core", "poll_s", "sensor"),
    "hwmon": ("logger_core", "poll_s", "sensor", "shunt_ohm"),
    "linux": ("governor",),
    "pi": ("governor",),
}
# Every column that was added after format 1. It reads as missing where it is absent.
LATER_COLUMNS = {
    *("mean_latency_s", "bursts", "quiet_bursts", "load", "delegated_share", "replicate_of"),
    *("layer_of", "layer_step", "layer_name", "layer_inputs", "shapes"),
}
# What format 1 meant by leaving out these columns of operators.csv.
_OPERATOR_DEFAULTS = {
    "repeats": 1,
    "unread_parameter_bytes": 0,
    "unread_input_bytes": 0,
    "shapes_known": True,
}


def read_manifest(path: Path) -> dict[str, Any]:
    """A campaign's or a freeze's JSON as it is stored, unless its format is newer than ours."""
    try:
        manifest: dict[str, Any] = read_json(path)
        if (version := int(manifest["format_version"])) < 1:
            raise ValueError(f"there is no format {version}")
    except _MALFORMED as error:
        raise _damaged(path, error) from error
    if version > FORMAT_VERSION:
        raise OpjouleError(
            f"{path} has format version {version}, and this opjoule reads up to "
            f"{FORMAT_VERSION}. Upgrade opjoule to open it."
        )
    return manifest


def read_campaign_manifest(path: Path) -> dict[str, Any]:
    """With every field of today's format."""
    stored = read_manifest(path)
    if int(stored["format_version"]) > 1:
        return stored
    try:
        added = {
            "identity": _format_1_identity(stored),
            "order_seed": stored["seed"],
            "files": _format_1_files(path.with_name("models.csv")),
            "planted_by": "name",
        }
        return added | stored | {"rig_settings": {"timing": "mean"} | stored["rig_settings"]}
    except _MALFORMED as error:
        raise _damaged(path, error) from error


def upgrade_table(name: str, rows: "pd.DataFrame") -> "pd.DataFrame":
    """Fill in what an older campaign's table meant by the columns that it lacks."""
    if name == "operators":
        return rows.assign(**{k: v for k, v in _OPERATOR_DEFAULTS.items() if k not in rows})
    if name == "models":  # only a user's own file could be resized, and that was not recorded
        unresized = rows["shapes"].isna() & (rows["role"] != "user")
        return rows.assign(shapes=rows["shapes"].astype(object).mask(unresized, STORED_SHAPES))
    return rows


def timed_easiest_example(latency_method: str, software: Mapping[str, str]) -> bool:
    """Whether a campaign's steady timing gave a model whose work varies its cheapest example."""
    return latency_method == "steady" and software.get("opjoule", "").startswith("0.2.")


def without_easiest_examples(trials: "pd.DataFrame", operators: "pd.DataFrame") -> "pd.DataFrame":
    """In such a campaign, mark as invalid the trials of each model whose input steers it."""
    key = ["model", "precision"]
    operators = operators.reindex(columns=[*key, "operator", "counted"])
    name = operators["operator"]
    loops = name.isin(["WHILE", "STABLEHLO_WHILE"]) & operators["counted"].eq(False)
    varying = operators[loops | name.isin(["IF", "STABLEHLO_CASE"])].set_index(key).index
    wrong = trials.set_index(key).index.isin(varying) & (trials["status"] == "ok")
    verdict = {
        "status": "invalid",
        "reason": "easiest_example",
        "detail": "opjoule 0.2 timed only the easiest of its examples. Measure it again.",
    }
    marked = {key: trials[key].astype(object).mask(wrong, text) for key, text in verdict.items()}
    return trials.assign(**marked) if wrong.any() else trials


def freeze_format(artifacts: Iterable[Mapping[str, Any]]) -> int:
    """The oldest format that can hold a freeze, so that it keeps its id in every release."""
    needs_2 = (
        each["precision"] not in ("fp32", "int8") or each.keys() & {"inputs", "replicate_of"}
        for each in artifacts
    )
    return FORMAT_VERSION if any(needs_2) else 1


def _format_1_identity(manifest: Mapping[str, Any]) -> Identity:
    """From the settings themselves, which hold whatever the preset was at the time."""
    settings = manifest["rig_settings"]
    keys = list(_PHYSICAL_OF_RIG)
    for role in ("target", "meter", "board"):
        keys += _PHYSICAL_OF_PART.get(settings.get(role), ())
    physical = {key: settings.get(key) for key in keys} | {"threads": 1, "timing": "mean"}
    for key, value in (settings.get("sim") or {}).items():
        if key not in ("fault", "fault_trials"):
            physical[f"sim.{key}"] = value
    return rig_identity(physical, manifest["machine"], manifest["software"])


def _format_1_files(models: Path) -> dict[str, str]:
    with suppress(OSError, csv.Error, *_MALFORMED):  # reading the table itself says why
        rows = csv.DictReader(models.read_text("utf-8-sig").splitlines())
        return {
            f"{unguard(row['model'])}.{row['precision']}": file_digest(
                unguard(row["sha256"]), unguard(row["bank_sha256"])
            )
            for row in rows
        }
    return {}


def _damaged(path: Path, error: Exception) -> OpjouleError:
    cause = f"{type(error).__name__}: {error}" if path.stat().st_size else "it is empty"
    return OpjouleError(
        f"{path} is damaged ({cause}). Restore it from your copy or with `dvc checkout --force`."
    )
