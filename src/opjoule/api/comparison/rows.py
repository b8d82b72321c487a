"""What `opjoule.compare` gives: a row for each model and board."""

from dataclasses import dataclass, field
from math import inf

from opjoule.api.predicting import Predicted, outcome_keys
from opjoule.common.notices import Notice
from opjoule.costs.board import Board
from opjoule.costs.prediction import Interval


@dataclass(kw_only=True)
class Row(Predicted):
    """One model on one board. What is not known, or was not asked for, is None."""

    name: str
    board: str
    macs: int
    baseline: bool = False
    measured: bool  # whether this very file was measured there
    ram_bytes: int
    ram_kind: str  # what `ram_bytes` counts
    arena_bytes: int | None  # the part of it that TFLite Micro's interpreter is given
    flash_bytes: int
    fits: bool | None
    obstacles: list[Notice]  # why it does not fit, or why that is unknown
    accuracy: float | None = None
    keeps_rate: bool | None = None  # None also where only a part of its interval does
    mean_power_w: float | None = None
    battery_days: float | None = None
    battery_interval_days: list[float] | None = None
    # Its cost over that of the baseline, or else of the cheapest model, on its board. A single
    # model is held to its cheapest board.
    ratio: float | None = None
    ratio_interval: list[float] | None = None
    ratio_of: str | None = None  # the outcome
    increase: float | None = None  # `ratio` less one, where there is a baseline
    passed: bool | None = None  # the gate's verdict, where a limit is given
    failures: list[Notice] = field(default_factory=list)  # what would fail a gate
    recommended: bool = False
    ruled_out: bool = False  # it fails, or another beats it, wherever in its interval it lies
    unbeaten: bool | None = None  # no other matches it in accuracy and cost, and beats it in one
    too_close_to: list[str] = field(default_factory=list)  # models whose ratio to it may be 1
    dearer_than: list[str] = field(default_factory=list)  # models with more MACs and a lower cost

    def figure(self, outcome: str | None) -> float | None:
        return getattr(self, outcome) if outcome else None

    def interval(self, outcome: str) -> Interval | None:
        ends = getattr(self, outcome_keys(outcome)[1])
        return (ends[0], ends[1]) if ends else None

    def least(self, outcome: str) -> float:
        """The low end of its interval. A figure that has none was measured, and stands as it is."""
        return (self.interval(outcome) or [self.figure(outcome) or 0.0])[0]


class Comparison(list[Row]):
    """The rows, model by model and within each board by board, and what holds for them all."""

    def __init__(self, rows: list[Row], baselines: list[Row], boards: list[Board]) -> None:
        super().__init__(rows)
        self.baselines = baselines  # one for each board, which may also be among the rows
        self.boards = boards
        self.outcome: str | None = None  # that the choice rests on
        self.limits: list[str] = []  # in words
        self.accuracy_note = ""  # which column of which table the accuracies are
        self.battery_note = ""  # what the battery's life assumes
        self._shown = list({id(row): row for row in (*rows, *baselines)}.values())

    @property
    def passed(self) -> bool | None:
        """The gate's verdict, or None with no limit. False is the command's exit status 3."""
        return all(row.passed is not False for row in self) if self.limits else None

    @property
    def one_model(self) -> bool:
        """Whether it is boards alone that are chosen between."""
        return len(self._shown) == len(self.boards) > 1

    def label(self, row: Row) -> str:
        if len(self.boards) == 1:
            return row.name
        return row.board if self.one_model else f"{row.name} on {row.board}"

    def ranked(self) -> list[Row]:
        """With the baselines, from the cheapest. Those that fail or lack a figure come last."""

        def place(row: Row) -> tuple[bool, bool, float]:
            cost, failed = row.figure(self.outcome), bool(row.failures) and row.ruled_out
            return failed, cost is None or row.incomplete, cost or row.latency_s or inf

        return sorted(self._shown, key=place)
