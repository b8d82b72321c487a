"""The JSON form of a cost model, for `opjoule fit` and for the boards that ship."""

import json
from difflib import get_close_matches
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger, write_bytes
from opjoule.common.text import joined
from opjoule.common.units import OUTCOMES
from opjoule.costs.calibration import BOARD, Calibration
from opjoule.costs.model import CostModel
from opjoule.costs.operator_costs import Prices
from opjoule.published import DATA
from opjoule.runtimes.litert import SIZES, TILES

FORMAT, FORMAT_VERSION = "opjoule cost model", 2
BOARDS = DATA / "boards"
MAX_BYTES = 10_000_000
_DIGITS = 6  # far finer than any measurement, and the same from one computer to the next
_SCHEMA = TypeAdapter(CostModel)


def board_names() -> list[str]:
    return sorted(path.stem for path in BOARDS.glob("*.json"))


@cache
def shipped_board(name: str) -> CostModel:
    names, wanted = board_names(), name.strip().lower()
    if wanted not in names:
        plain = "".join(filter(str.isalnum, wanted))
        near = [each for each in names if len(plain) > 2 and plain in each.replace("-", "")]
        near = list(dict.fromkeys([*near, *get_close_matches(wanted, names, cutoff=0.5)]))[:4]
        advice = f" The nearest {'are' if near[1:] else 'is'} {joined(near)}." if near else ""
        raise OpjouleError(f"There is no board {name!r}.{advice} `opjoule boards` lists them.")
    return load(BOARDS / f"{wanted}.json")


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
        model = _SCHEMA.validate_python(_from_format_1(content) if version == 1 else content)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    if not _sound(model):
        raise _damaged(path, "its costs are incomplete or out of range")
    return model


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


def _sound(model: CostModel) -> bool:
    """What the types alone do not ensure, and a prediction relies on."""
    board, readings = model.board, [each.readings for each in model.measurements]
    tables = list(model.operator_costs.prices.values()) if model.operator_costs else []
    calibrations = model.kernel_costs.calibrations if model.kernel_costs else {}
    positive = [board.clock_hz, board.power.watts if board.power else None]
    positive += [
        x for own in readings for r in own.values() for x in (r.value, *(r.interval or ()))
    ]
    positive += [x for each in (board.cache, board.psram_cache) if each for x in each]
    outcomes = {*calibrations, *(name for own in tables for name in own)}
    outcomes.update(*readings)
    return (
        bool(tables) == bool(model.operator_costs)
        and all(tables)
        and outcomes <= set(OUTCOMES)
        and all(0 < number < inf for number in positive if number is not None)
        and all(_sound_prices(prices) for table in tables for prices in table.values())
        and all(map(_sound_calibration, calibrations.values()))
    )


def _sound_prices(costs: Prices) -> bool:
    prices = [price for units in costs.prices.values() for price in units.values()]
    numbers = [costs.usual_width or 0, costs.left_out_error or 0, *costs.tile_weights]
    numbers += [number for price in prices for number in (*price.by_tile, price.largest_share)]
    lengths = {len(costs.tile_weights), *(len(price.by_tile) for price in prices)}
    in_range = all(0 <= number < inf for number in (*numbers, costs.scale_width))
    return in_range and lengths == {len(TILES)} and set(costs.sizes) == set(SIZES)


def _sound_calibration(calibration: Calibration) -> bool:
    factors, rows = calibration.factors, calibration.covariance
    spreads = [
        *vars(calibration.spreads).values(),
        *(s.spread or 1 for s in calibration.scores.values()),
    ]
    return (
        BOARD in factors
        and all(0 < number < inf for number in (*factors.values(), *spreads))
        and (not rows or {len(rows), *map(len, rows)} == {len(factors)})
        and bool(np.isfinite(rows).all())
    )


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
