"""The JSON form of a cost model, for `opjoule fit` and for the boards that ship."""

import json
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger, write_bytes
from opjoule.common.text import joined
from opjoule.costs.model import CostModel
from opjoule.published import DATA

FORMAT, FORMAT_VERSION = "opjoule cost model", 2
BOARDS = DATA / "boards"
MAX_BYTES = 10_000_000
_DIGITS = 6  # far finer than any measurement, and the same from one computer to the next
_MOST_NEAR = 4
_SCHEMA = TypeAdapter(CostModel)


def board_names() -> list[str]:
    return sorted(path.stem for path in BOARDS.glob("*.json"))


@cache
def shipped_board(name: str) -> CostModel:
    names, wanted = board_names(), name.strip().lower()
    if wanted not in names:
        near = _nearest(wanted, names)
        advice = f" The nearest {'are' if near[1:] else 'is'} {joined(near)}." if near else ""
        raise OpjouleError(f"There is no board {name!r}.{advice} `opjoule boards` lists them.")
    return load(BOARDS / f"{wanted}.json")


def _nearest(wanted: str, names: list[str]) -> list[str]:
    """The boards whose name or hardware holds these letters, and then those spelled alike."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    described = {name: letters(f"{name} {shipped_board(name).board.hardware}") for name in names}
    holding = [name for name, text in described.items() if letters(wanted) in text]
    return list(dict.fromkeys([*holding, *get_close_matches(wanted, names)]))[:_MOST_NEAR]


def save(model: CostModel, path: Path) -> None:
    fields = _SCHEMA.dump_python(model, exclude_defaults=True)
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **fields}
    write_bytes(path, (_text(content) + "\n").encode())


def is_saved_model(path: Path) -> bool:
    try:
        _content(path)
    except OpjouleError:
        return False
    return True


def load(path: Path) -> CostModel:
    content = _content(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise OpjouleError(
            f"{path} has format version {version}, and this opjoule reads up to {FORMAT_VERSION}. "
            "Upgrade opjoule to open it."
        )
    try:
        return _SCHEMA.validate_python(_from_format_1(content) if version == 1 else content)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only operators' prices, and the board's fields beside them."""
    names = ("hardware", "runtime", "simulated", "campaign", "boundary", "measured_by", "credit")
    board = {name: old[name] for name in (*names, "cautions") if name in old}
    if isinstance(device := old.get("memory", {}), dict):
        planner = device.get("planner", "litert")
        device = device | {"runtime": "tflm" if planner == "tflite-micro" else planner}
    costs = {name: old[name] for name in ("outcomes", "also_measured") if name in old}
    return {
        "board": board | {"name": old.get("rig"), "device": device},
        "operator_costs": None if old.get("costs") == {} else costs | {"prices": old.get("costs")},
    }


def _content(path: Path) -> dict[str, Any]:
    refuse_if_larger(path, MAX_BYTES)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise OpjouleError(f"{path} is not a cost model. `opjoule fit` saves one.")
    return content


def _damaged(path: Path, cause: str) -> OpjouleError:
    return OpjouleError(f"{path} is damaged ({cause}). Make it again with `opjoule fit`.")


def _text(value: Any, depth: int = 0) -> str:
    """JSON with a line for each price, so that two cost models can be read side by side."""
    indent = "\n" + " " * (depth + 1)
    if isinstance(value, dict) and value and "by_tile" not in value:
        items = [f"{json.dumps(key)}: {_text(each, depth + 1)}" for key, each in value.items()]
        return "{" + indent + ("," + indent).join(items) + indent[:-1] + "}"
    if isinstance(value, tuple) and value and isinstance(value[0], tuple | dict):
        return "[" + indent + ("," + indent).join(map(_line, value)) + indent[:-1] + "]"
    return _line(value)


def _line(value: Any) -> str:
    rounded = json.loads(json.dumps(value), parse_float=lambda x: float(f"{float(x):.{_DIGITS}g}"))
    return json.dumps(rounded, allow_nan=False, ensure_ascii=False)
