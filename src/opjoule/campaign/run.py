"""Working through what is left of a campaign's schedule."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from opjoule.bench.faults import NotDeployed
from opjoule.campaign.trial import Trial, TrialRunner, next_group
from opjoule.campaign.workloads import Workload
from opjoule.common.errors import OpjouleError
from opjoule.common.progress import Progress
from opjoule.records.campaign import NEVER_LOADED, SHAM, open_campaign
from opjoule.records.freeze import artifact_name
from opjoule.records.register import Register

logger = logging.getLogger(__name__)

RESUME = "Finished trials are kept, and the same command resumes."
_SPARE_BYTES = 16 * 2**20


def remaining(planned: Sequence[str], ran: Sequence[tuple[str, bool]], retries: int) -> list[str]:
    """What is left of a repetition, given each trial's name and validity in the order that it ran.

    A retry goes to the end. This rests on the register alone, so a resumed campaign runs in the
    order that an unbroken one would.
    """
    queue: dict[str, int] = dict.fromkeys(planned, 0)
    for name, valid in ran:
        attempts = queue.pop(name, retries) + 1
        if not valid and attempts <= retries:
            queue[name] = attempts
    return list(queue)


class Run:
    """Enters each trial in the register, until the schedule is done or the rig is hopeless."""

    def __init__(
        self,
        runner: TrialRunner,
        register: Register,
        folder: Path,
        workloads: Mapping[str, Workload],
    ) -> None:
        self._runner, self._register, self._folder = runner, register, folder
        self._rig, self._workloads = runner.rig, workloads
        self._repetitions = range(1, len(register.manifest.schedule) + 1)
        self._invalid_in_a_row = 0

    def finish(self) -> None:
        done = sum(map(len, self._register.ran.values()))
        label = self._rig.name + " (simulated)" * self._rig.simulated
        total = done + self._left()
        progress = Progress(label, total, done)
        verb = f"Resuming after {_trials_text(done)}" if done else "Starting"
        left = _trials_text(total - done)
        logger.info(f"{verb}: {left} to run on {label}, in {self._folder}")
        for repetition in self._repetitions:
            while queue := self._queue(repetition):
                for trials in self._trials(queue):
                    valid = [self._record(repetition, *each) for each in trials.items()]
                    self._stop_if_hopeless([*trials.values()][-1])
                    # A trial that will be tried again is no progress, and a refused model is more.
                    steps = len(trials) if all(valid) else total - self._left() - progress.done
                    progress.advance(f"repetition {repetition}, {[*trials][-1]}", steps)
        self._account_for_unloaded()
        self._register.finish()

    def _queue(self, repetition: int) -> list[str]:
        register = self._register
        planned = register.manifest.schedule[repetition - 1]
        queue = remaining(planned, register.ran[repetition], self._rig.retries)
        return [name for name in queue if register.deployed.get(name, True)]

    def _left(self) -> int:
        return sum(len(self._queue(repetition)) for repetition in self._repetitions)

    def _trials(self, queue: Sequence[str]) -> Iterator[dict[str, Trial]]:
        """By name, the trials that end together: one at a time, or a steady group."""
        while queue:
            if self._runner.instruments.system.free_bytes(self._folder) < _SPARE_BYTES:
                raise OpjouleError(
                    f"The disk that holds {self._folder} is full. Make room. {RESUME}"
                )
            if self._rig.timing == "steady":
                group = next_group([self._workloads[name] for name in queue], self._rig.window_s)
                trials = self._runner.steady_trials(group)
            else:
                trials = [self._runner.trial(self._workloads.get(queue[0]))]
            yield dict(zip(queue, trials, strict=False))
            queue = queue[len(trials) :]

    def _record(self, repetition: int, name: str, trial: Trial) -> bool:
        """Enter a trial in the register, and say whether it was valid."""
        rig = self._rig
        row = trial.row | {
            "repetition": repetition,
            "rig": rig.name,
            "inference_core": rig.inference_core,
            "logger_core": rig.meter.polling_core,
            "simulated": rig.simulated,
        }
        if name != SHAM:
            workload = self._workloads[name]
            if self._refused(workload, trial):
                return False
            row |= {key: getattr(workload, key) for key in ("model", "family", "precision")}
        self._register.add_trial(row, trial.recording.columns if trial.recording else None)
        self._invalid_in_a_row = self._invalid_in_a_row + 1 if trial.faults else 0
        if trial.faults and self._invalid_in_a_row <= rig.stop_after_invalid:
            whose = "the sham" if name == SHAM else name
            logger.warning(f"a trial of {whose} is invalid ({row['reason']}). {row['detail']}")
        return not trial.faults

    def _stop_if_hopeless(self, last: Trial) -> None:
        if self._invalid_in_a_row >= self._rig.stop_after_invalid:
            raise OpjouleError(
                f"{self._invalid_in_a_row} trials in a row were invalid, the last for "
                f"{last.row['reason']}. `opjoule doctor --rig {self._rig.name}` may show why. "
                + RESUME
            )

    def _refused(self, workload: Workload, trial: Trial) -> bool:
        """Fill a model's suitability row from its first load, and say if the target refused it.

        Wrong outputs make it unsuitable too, but that trial still enters the register.
        """
        refusal = next((fault for fault in trial.faults if isinstance(fault, NotDeployed)), None)
        outcome = refusal or trial.deployment
        if workload.name in self._register.deployed or outcome is None:
            return False
        fault = refusal or next((f for f in trial.faults if f.reason == "wrong_outputs"), None)
        row = {"model": workload.model, "precision": workload.precision, "deployed": not fault}
        if fault:
            row |= {"reason": fault.reason, "detail": fault.detail}
        if refusal:
            logger.warning(f"{workload.name} does not run here ({refusal.reason}). {refusal}")
        self._register.add_suitability(row | {"arena_bytes": outcome.arena_bytes})
        return refusal is not None

    def _account_for_unloaded(self) -> None:
        """A hang may be the model's fault or the rig's, so its row waits for the last attempt."""
        trials = open_campaign(self._folder).trials
        for (model, precision), attempts in trials.groupby(["model", "precision"]):
            if artifact_name(model, precision) in self._register.deployed:
                continue
            row = {"model": model, "precision": precision, "deployed": True}
            if (attempts["status"] != "ok").all():  # else it ran, and only its row was torn
                reasons = ", ".join(attempts["reason"].unique())
                detail = f"Every attempt was cut short ({reasons}). {attempts['detail'].iloc[-1]}"
                row |= {"deployed": False, "reason": NEVER_LOADED, "detail": detail}
            self._register.add_suitability(row)


def _trials_text(count: int) -> str:
    return f"{count:,} trial{'s' * (count != 1)}"
