"""The cost models that ship, fitted to energy that others measured."""

from functools import cache
from pathlib import Path

from opjoule.common.errors import OpjouleError
from opjoule.costs.model import CostModel
from opjoule.costs.saved import load_shipped

FOLDER = Path(__file__).parent.parent / "published" / "data" / "costs"
_FIRST = "pi4"


def board_names() -> list[str]:
    """The Raspberry Pi 4's come first."""
    names = (path.stem for path in FOLDER.glob("*.json"))
    return sorted(names, key=lambda name: (not name.startswith(_FIRST), name))


@cache
def shipped_board(name: str) -> CostModel:
    if (wanted := name.strip().lower()) not in board_names():
        raise OpjouleError(
            f"There is no board {name!r}. The boards are {', '.join(board_names())}. "
            "`opjoule boards` describes them."
        )
    return load_shipped(FOLDER / f"{wanted}.json")
