"""The JSON form of a cost model, for `opjoule fit` and for the boards that ship."""

import json
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Any

from opjoule.common.errors import OpjouleError
from opjoule.common.files import refuse_if_larger, write_bytes
from opjoule.costs.costs import Costs, Price
from opjoule.costs.model import OUTCOMES, CostModel, Memory
from opjoule.runtimes.litert import SIZES, TILES

FORMAT, FORMAT_VERSION = "opjoule cost model", 1
MAX_BYTES = 10_000_000
_DIGITS = 6  # far finer than any measurement, and the same from one computer to the next


def save(model: CostModel, path: Path) -> None:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(model)}
    write_bytes(path, (_text(content) + "\n").encode())


def is_saved_model(path: Path) -> bool:
    try:
        _content(path)
    except OpjouleError:
        return False
    return True


def load(path: Path) -> CostModel:
    from pydantic import TypeAdapter, ValidationError  # which `load_shipped` does without

    content = _content(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise OpjouleError(
            f"{path} has format version {version}, and this opjoule reads up to {FORMAT_VERSION}. "
            "Upgrade opjoule to open it."
        )
    try:
        model = TypeAdapter(CostModel).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    for precision, by_outcome in model.costs.items():
        if not by_outcome or not all(
            outcome in OUTCOMES and _sound(costs) for outcome, costs in by_outcome.items()
        ):
            raise _damaged(path, f"its {precision} costs are incomplete or out of range")
    return model


def load_shipped(path: Path) -> CostModel:
    """For the package's own files, which a test checks. Checking takes longer than predicting."""
    content = _content(path)
    del content["format"], content["format_version"]
    costs = {
        precision: {outcome: _costs(each) for outcome, each in by_outcome.items()}
        for precision, by_outcome in content["costs"].items()
    }
    return CostModel(**_fields(content | {"costs": costs, "memory": Memory(**content["memory"])}))


def _content(path: Path) -> dict[str, Any]:
    refuse_if_larger(path, MAX_BYTES)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise OpjouleError(f"{path} is not a cost model. `opjoule fit` saves one.")
    return content


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    """JSON has lists where these values have tuples."""
    return {key: tuple(each) if isinstance(each, list) else each for key, each in content.items()}


def _costs(content: dict[str, Any]) -> Costs:
    prices = {
        kind: {unit: Price(**_fields(price)) for unit, price in units.items()}
        for kind, units in content["prices"].items()
    }
    return Costs(**_fields(content | {"prices": prices, "sizes": _fields(content["sizes"])}))


def _sound(costs: Costs) -> bool:
    prices = [price for units in costs.prices.values() for price in units.values()]
    numbers = [costs.usual_width or 0, costs.left_out_error or 0, *costs.tile_weights]
    numbers += [number for price in prices for number in (*price.by_tile, price.largest_share)]
    lengths = {len(costs.tile_weights), *(len(price.by_tile) for price in prices)}
    in_range = all(0 <= number < inf for number in numbers)
    return in_range and lengths == {len(TILES)} and set(costs.sizes) == set(SIZES)


def _damaged(path: Path, cause: str) -> OpjouleError:
    return OpjouleError(f"{path} is damaged ({cause}). Make it again with `opjoule fit`.")


def _text(value: Any, depth: int = 0) -> str:
    """JSON with a line for each price, so that two cost models can be read side by side."""
    if isinstance(value, dict) and value and "by_tile" not in value:
        indent = "\n" + " " * (depth + 1)
        items = (f"{json.dumps(key)}: {_text(each, depth + 1)}" for key, each in value.items())
        return "{" + indent + ("," + indent).join(items) + "\n" + " " * depth + "}"
    rounded = json.loads(json.dumps(value), parse_float=lambda x: float(f"{float(x):.{_DIGITS}g}"))
    return json.dumps(rounded, allow_nan=False)
