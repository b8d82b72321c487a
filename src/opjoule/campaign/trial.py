"""Trials: load a model, check its outputs, and time it.

A mean trial warms up and then runs one window, between two idle ones if there is a meter. Steady
trials load a group of models at once, which take turns as `bench.targets.bursts` describes.
"""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import numpy as np

from opjoule.bench.faults import Fault, NotDeployed, sparing_other_models
from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import BoardState, Deployment, Meter, Window
from opjoule.bench.targets.isolated import IsolatedTarget
from opjoule.bench.thresholds import Validity
from opjoule.campaign import validity
from opjoule.campaign.recording import Recording, evaluate
from opjoule.campaign.workloads import Workload
from opjoule.graph.profile import load_model
from opjoule.runtimes.fits import faults as runtime_faults
from opjoule.traces.integration import Powers

_WARM_UP_SHARE = 0.05  # of the window, for the last and longest batch of the warm-up
_MARGIN = 1.05  # so that a slightly faster run still fills the window
_WINDOW_TRIES = 8
_WARM_UP_BATCHES = 12
_LINK_DELAY_S = 0.05  # by which the host's timing of a remote window may be out
_FIGURES = ("latency_s", "mean_latency_s", "active_power_w", "idle_power_w", "net_power_w")
_GROUP_BYTES = 256 * 2**20
_GROUP_MODELS = 200  # each keeps a file open, and macOS allows 256
_GROUP_S = 60.0  # about the most that a kill can lose


@dataclass
class Trial:
    """One trial's row of the register, and what went wrong in it."""

    row: dict[str, Any] = field(
        default_factory=lambda: {"started_utc": datetime.now(UTC).isoformat("T", "milliseconds")}
    )
    faults: list[Fault] = field(default_factory=list)
    deployment: Deployment | None = None
    recording: Recording | None = None

    def concluded(self) -> Self:
        """Latency, power and energy stand in the row only if the trial is valid."""
        details: dict[str, str] = {}
        for fault in self.faults:
            details.setdefault(fault.reason, fault.detail)
        if details:
            self.row = {key: value for key, value in self.row.items() if key not in _FIGURES}
        self.row |= {
            "status": "invalid" if details else "ok",
            "reason": " ".join(details),
            "detail": " ".join(details.values()),
        }
        return self


def next_group(queue: Sequence[Workload], window_s: float) -> Sequence[Workload]:
    """A steady group: the first of the queue, and as many more as fit in memory and in time."""
    most = max(min(_GROUP_MODELS, int(_GROUP_S / window_s)), 1)
    groups = -(-len(queue) // most)  # of even size, as a small one has few turns to hide a spell in
    size, held_bytes, banks = -(-len(queue) // groups), 0.0, set()
    for index, workload in enumerate(queue[:size]):
        totals = workload.profile.totals
        held_bytes += 2 * (totals["file_bytes"] + totals["peak_live_bytes"])  # as packed and padded
        if workload.bank_key not in banks:
            banks.add(workload.bank_key)
            with suppress(Fault):  # its trial says what is wrong with its inputs
                held_bytes += sum(bank.nbytes for bank in workload.inputs())
        if index and held_bytes > _GROUP_BYTES:
            return queue[:index]
    return queue[:size]


class TrialRunner:
    """Runs the trials of one campaign. A fault spoils its trial, and is never raised."""

    def __init__(self, instruments: Instruments, rules: Validity) -> None:
        self.instruments, self.rig, self.rules = instruments, instruments.rig, rules
        # Counts come from the fastest that a workload has run, so that few windows fall short.
        self._fastest_s: dict[str, float] = {}
        self._sound: set[str] = set()  # the workloads that passed their checks once

    def trial(self, workload: Workload | None) -> Trial:
        """With no workload it is a sham, which idles through its active window."""
        trial = Trial()
        try:
            if workload:
                self._measure(trial, workload)
            else:
                self._windows(trial, partial(self.instruments.target.idle, self.rig.window_s))
        except Fault as fault:
            trial.faults.append(fault)
        return trial.concluded()

    def steady_trials(self, group: Sequence[Workload]) -> list[Trial]:
        """A trial of each. A model that fails, even by a crash, spoils only its own."""
        target, board, rig = self.instruments.target, self.instruments.board, self.rig
        assert isinstance(target, IsolatedTarget), "the rig's settings allow no other to be steady"
        target.release()
        trials = {workload.name: Trial() for workload in group}
        for each in group:
            try:
                hold = partial(
                    target.hold, each.name, each.path, each.bank_key, each.inputs, each.work_varies
                )
                self._deploy(trials[each.name], each, hold)
            except Fault as fault:
                trials[each.name].faults.append(fault)
        loaded = [workload for workload in group if not trials[workload.name].faults]
        names, states = [workload.name for workload in loaded], [board.state()]
        again: list[Sequence[Workload]] = []
        if not target.holds(names):  # a crash took those that were loaded before it
            again = [loaded]
        elif loaded:
            try:
                timings = target.interleave(names, rig.window_s, rig.min_inferences, rig.threads)
                states.append(board.state())
                for name, timing in zip(names, timings, strict=True):
                    trials[name].row |= timing._asdict()
                    self._judge_board(trials[name], states)
            except Fault as fault:  # nothing says whose it is, so halve the group until it is alone
                if half := len(loaded) // 2:
                    again = [loaded[:half], loaded[half:]]
                else:
                    trials[names[0]].faults.append(fault)
        for part in again:
            trials |= zip([each.name for each in part], self.steady_trials(part), strict=True)
        return [trial.concluded() for trial in trials.values()]

    def _deploy(self, trial: Trial, workload: Workload, load: Callable[[], Deployment]) -> int:
        """Load the model and check it. Return how many examples the target holds."""
        workload.check_unchanged()
        first, on_tflm = workload.name not in self._sound, self.instruments.target.runtime == "tflm"
        try:
            deployment = load()
        except NotDeployed as refusal:  # the runtime's own words stand, but a crash has none
            if first and on_tflm and refusal.reason == "crash":
                _refuse_known_faults(workload)
            raise
        if first and on_tflm:
            _refuse_known_faults(workload)
        trial.row |= {"copy_s": deployment.copy_s, **deployment.controls}
        # A runtime on this computer gives the same again, and a check would outlast a short trial.
        if first or self.rig.timing != "steady":
            trial.faults += self._output_faults(workload, deployment)
        if not trial.faults:
            self._sound.add(workload.name)
        trial.deployment = deployment  # only now, as a fault of the link may cut the check short
        return deployment.examples

    def _judge_board(
        self, trial: Trial, states: Sequence[BoardState], frequency_hz: float | None = None
    ) -> None:
        """The second state was read as the work ended. `frequency_hz` is the target's own word."""
        board, loaded = self.instruments.board, states[1]
        here = (
            self.rig.board.kind != "none" and not self.rig.simulated and hasattr(os, "getloadavg")
        )
        trial.row |= {
            "temperature_c": loaded.temperature_c,
            "frequency_hz": frequency_hz or loaded.frequency_hz,
            "governor": loaded.governor,
            "throttled": board.throttled(states),
            "throttle_word": None if loaded.throttle_word is None else hex(loaded.throttle_word),
            "load": round(os.getloadavg()[0], 2) if here else None,
        }
        trial.faults += validity.board_faults(board, states, self.rig, self.rules)
        trial.faults += self.rules.frequency_faults(frequency_hz, self.rig.frequency_hz)

    def _measure(self, trial: Trial, workload: Workload) -> None:
        target, rig = self.instruments.target, self.rig
        held = self._deploy(trial, workload, lambda: target.load(workload.path, workload.inputs()))
        if trial.faults:
            return
        fastest_s, name = self._fastest_s, workload.name
        fastest_s[name] = self._warm_up(workload, held)
        for _ in range(_WINDOW_TRIES):
            aim = math.ceil(_MARGIN * rig.window_s / fastest_s[name])
            inferences = max(aim, rig.min_inferences)
            if inferences > held or workload.work_varies:
                inferences = _whole_passes(inferences, held)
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
            if trial.row["active_s"] >= rig.window_s:  # else that was only more warm-up
                trial.row |= {"latency_s": latency_s, "mean_latency_s": latency_s}
                if recording:
                    powers = Powers(trial.row["active_power_w"], trial.row["idle_power_w"])
                    trial.row["energy_j"] = powers.net_j(latency_s)
                    trial.row["gross_energy_j"] = powers.gross_j(latency_s)
                return
        raise Fault("short_window", "The model kept running faster than in its warm-up.")

    def _output_faults(self, workload: Workload, deployment: Deployment) -> list[Fault]:
        target = self.instruments.target
        examples = min(self.rules.checked_examples, deployment.examples)
        reference, runtime = workload.references.get(target.runtime), target.runtime
        if reference is None and self.rig.target.needs_oracle:
            oracle, banks, outputs = self.instruments.oracle, workload.inputs(), []
            for row in range(examples):  # each from a fresh state, as the firmware gives them
                oracle.load(workload.path, [bank[row : row + 1] for bank in banks])
                outputs.append(oracle.outputs(1))
            reference, runtime = np.concatenate(outputs), oracle.runtime
        if reference is None:
            return []
        found = target.outputs(examples)
        return list(validity.output_faults(found, reference, runtime, self.rules))

    def _warm_up(self, workload: Workload, examples: int) -> float:
        """Run ever longer batches, from what earlier trials showed. Return the fastest latency.

        Work that varies runs in whole passes, or its easiest examples would size the window.
        """
        fastest_s = self._fastest_s.get(workload.name, math.inf)
        goal_s = _WARM_UP_SHARE * self.rig.window_s
        count = max(math.ceil(1.2 * goal_s / fastest_s), 1)
        for _ in range(_WARM_UP_BATCHES):
            count = _whole_passes(count, examples) if workload.work_varies else count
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
        self._judge_board(trial, states, active.frequency_hz)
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
        trial.row |= trial.recording.row | {"idle_s": idle_s}
        return windows["active"], states


def _whole_passes(inferences: int, examples: int) -> int:
    return math.ceil(inferences / examples) * examples


@sparing_other_models()
def _refuse_known_faults(workload: Workload) -> None:
    """TFLite Micro computes some models wrongly with no error, and aborts on others."""
    if found := runtime_faults(load_model(workload.profile.file), "tflm"):
        reason = "runtime" if found[0].code == "refused" else found[0].code
        raise NotDeployed(reason, " ".join(found))
