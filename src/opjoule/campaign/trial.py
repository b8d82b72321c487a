"""One trial: load, check the outputs, warm up, then idle, active and idle windows."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from opjoule.bench import validity
from opjoule.bench.board import BoardState
from opjoule.bench.faults import Fault
from opjoule.bench.instruments import Instruments
from opjoule.bench.meters.base import Meter
from opjoule.bench.recording import Recording, evaluate
from opjoule.bench.settings import RigSettings, Validity
from opjoule.bench.targets.base import Deployment, Window
from opjoule.bench.targets.bursts import inference_count
from opjoule.campaign.conditions import Condition
from opjoule.traces.integration import Powers

_WARM_UP_SHARE = 0.05  # of the window, for the last and longest batch of the warm-up
_MARGIN = 1.05  # so that a slightly faster run still fills the window
_WINDOW_TRIES = 8
_WARM_UP_BATCHES = 12
_LINK_DELAY_S = 0.05  # by which the host's timing of a remote window may be out


@dataclass
class Trial:
    row: dict[str, Any]  # its part of the register
    faults: list[Fault] = field(default_factory=list)
    deployment: Deployment | None = None
    recording: Recording | None = None

    @property
    def verdict(self) -> dict[str, str]:
        details: dict[str, str] = {}
        for fault in self.faults:
            details.setdefault(fault.reason, fault.detail)
        return {
            "status": "invalid" if details else "ok",
            "reason": " ".join(details),
            "detail": " ".join(details.values()),
        }

    def concluded(self) -> Self:
        """Latency, power and energy stand in the row only if the trial is valid."""
        row = self.row
        if self.faults:
            row |= {key: None for key in ("latency_s", "mean_latency_s") if key in row}
        elif self.recording:
            row |= self.recording.powers_w
            if latency_s := row.get("latency_s"):
                powers = Powers(row["active_power_w"], row["idle_power_w"])
                row["energy_j"] = powers.net_j(latency_s)
                row["gross_energy_j"] = powers.gross_j(latency_s)
        row |= self.verdict
        return self


def begin_trial() -> Trial:
    return Trial({"started_utc": datetime.now(UTC).isoformat(timespec="milliseconds")})


@dataclass(frozen=True)
class Bench:
    rig: RigSettings
    rules: Validity
    instruments: Instruments
    # Counts come from the fastest that a condition has run, so that few windows fall short.
    _fastest_s: dict[str, float] = field(default_factory=dict, init=False)
    _right_outputs: set[str] = field(default_factory=set, init=False)

    def trial(self, condition: Condition | None) -> Trial:
        """With no condition it is a sham, which idles through its active window."""
        trial = begin_trial()
        try:
            if condition:
                self._measure(trial, condition)
            else:
                self._windows(trial, partial(self.instruments.target.idle, self.rig.window_s))
        except Fault as fault:
            trial.faults.append(fault)
        return trial.concluded()

    def deploy(self, trial: Trial, condition: Condition, load: Callable[[], Deployment]) -> int:
        """Load the model and check its outputs. Return how many examples the target holds."""
        condition.check_unchanged()
        deployment = load()
        trial.row |= {"copy_s": deployment.copy_s, **deployment.controls}
        if condition.name not in self._right_outputs:
            trial.faults += self._output_faults(condition, deployment)
        # A runtime on this computer gives the same again, and a check would outlast a short trial.
        if self.rig.timing == "steady" and not trial.faults:
            self._right_outputs.add(condition.name)
        trial.deployment = deployment  # only now, as a fault of the link may cut the check short
        return deployment.examples

    def judge_board(
        self, trial: Trial, states: Sequence[BoardState], frequency_hz: float | None = None
    ) -> None:
        """The second state was read as the work ended. `frequency_hz` is the target's own word."""
        loaded = states[1]
        here = self.rig.board != "none" and not self.rig.simulated and hasattr(os, "getloadavg")
        trial.row |= {
            "temperature_c": loaded.temperature_c,
            "frequency_hz": frequency_hz or loaded.frequency_hz,
            "governor": loaded.governor,
            "throttled": validity.throttled(states),
            "throttle_word": None if loaded.throttle_word is None else hex(loaded.throttle_word),
            "load": round(os.getloadavg()[0], 2) if here else None,
        }
        trial.faults += validity.board_faults(states, self.rig, self.rules)
        trial.faults += validity.frequency_faults(frequency_hz, self.rig, self.rules)

    def _measure(self, trial: Trial, condition: Condition) -> None:
        target, rig = self.instruments.target, self.rig
        held = self.deploy(
            trial, condition, lambda: target.load(condition.path, condition.inputs())
        )
        if trial.faults:
            return
        fastest_s, name = self._fastest_s, condition.name
        fastest_s[name] = self._warm_up(held, fastest_s.get(name, math.inf))
        for _ in range(_WINDOW_TRIES):
            aim_s = _MARGIN * rig.window_s
            inferences = inference_count(aim_s, fastest_s[name], rig.min_inferences, held)
            examples = min(inferences, held)
            trial.row |= {"inferences": inferences, "examples": examples}
            self._windows(trial, partial(target.infer, inferences, examples))
            if trial.faults:
                return
            recording = trial.recording  # a sham needs no marker, as it has no edge to place
            if recording and "marker" in recording.columns and recording.marked_s is None:
                raise Fault(
                    "no_marker", "The meter keeps its own time, and no marker checks that clock."
                )
            latency_s = trial.row["active_s"] / inferences
            fastest_s[name] = min(latency_s, fastest_s[name])
            if trial.row["active_s"] >= rig.window_s:  # else that was only more calibration
                trial.row |= {"latency_s": latency_s, "mean_latency_s": latency_s}
                return
        raise Fault("short_window", "The model kept running faster than its calibration.")

    def _output_faults(self, condition: Condition, deployment: Deployment) -> list[Fault]:
        target, oracle = self.instruments.target, self.instruments.oracle
        examples = min(self.rules.checked_examples, deployment.examples)
        reference = condition.references.get(target.runtime)
        if reference is None and oracle:
            oracle.load(condition.path, [bank[:examples] for bank in condition.inputs()])
            reference = oracle.outputs(examples)
        if reference is None:
            return []
        found = target.outputs(examples)
        return list(validity.output_faults(found, reference, target.runtime, self.rules))

    def _warm_up(self, examples: int, fastest_s: float) -> float:
        """Run ever longer batches, from what earlier trials showed. Return the fastest latency."""
        goal_s = _WARM_UP_SHARE * self.rig.window_s
        count = max(math.ceil(1.2 * goal_s / fastest_s), 1)
        for _ in range(_WARM_UP_BATCHES):
            batch_s = self.instruments.target.infer(count, min(count, examples)).duration_s
            fastest_s = min(fastest_s, max(batch_s / count, 1e-7))
            if batch_s >= goal_s:
                break
            count = min(math.ceil(1.2 * goal_s / fastest_s), 100 * count)
        return fastest_s

    def _windows(self, trial: Trial, work: Callable[[], Window]) -> None:
        if meter := self.instruments.meter:
            active, states = self._metered(trial, meter, work)
        else:
            before, active = self.instruments.board.state(), work()
            states = [before, self.instruments.board.state()]
        trial.row["active_s"] = active.duration_s
        self.judge_board(trial, states, active.frequency_hz)
        durations_s = {"host": active.end_s - active.start_s, "target": active.duration_s}
        slack_s = _LINK_DELAY_S
        if meter and trial.recording and trial.recording.marked_s is not None:
            durations_s["meter"] = trial.recording.marked_s
            slack_s += meter.period_s
        trial.faults += validity.clock_faults(durations_s, slack_s, self.rules)

    def _metered(
        self, trial: Trial, meter: Meter, work: Callable[[], Window]
    ) -> tuple[Window, list[BoardState]]:
        """The board is read only before a guard or after the last window, as that takes power."""
        target, board = self.instruments.target, self.instruments.board
        # Samples must outreach each idle window, and its last one must hold none of the work.
        overhang_s = max(3 * meter.period_s, 0.05)
        guard_s = max(self.rig.guard_s, overhang_s)
        meter.start()
        try:
            states = [board.state()]
            self.instruments.clock.sleep(guard_s)
            windows = {"idle_before": target.idle(self.rig.idle_s)}
            self.instruments.clock.sleep(overhang_s)
            windows["active"] = work()
            states.append(board.state())
            self.instruments.clock.sleep(guard_s)
            windows["idle_after"] = target.idle(self.rig.idle_s)
            self.instruments.clock.sleep(overhang_s)
            states.append(board.state())
        except Fault:
            with suppress(Fault):
                meter.stop()
            raise
        trial.recording = evaluate(meter.stop(), windows, meter.period_s, self.rig, self.rules)
        trial.faults += trial.recording.faults
        idle_s = windows["idle_before"].duration_s + windows["idle_after"].duration_s
        trial.row |= trial.recording.notes | {"idle_s": idle_s}
        return windows["active"], states
