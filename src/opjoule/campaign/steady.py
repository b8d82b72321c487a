"""Steady trials: a group of models is loaded at once, and they take turns. See `targets.bursts`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from opjoule.bench.faults import Fault
from opjoule.bench.targets.isolated import IsolatedTarget
from opjoule.campaign.conditions import Condition
from opjoule.campaign.trial import Bench, Trial, begin_trial

_GROUP_BYTES = 256 * 2**20
_GROUP_MODELS = 200  # each keeps a file open, and macOS allows 256
_GROUP_S = 60.0  # about the most that a kill can lose


def next_group(queue: Sequence[Condition], window_s: float) -> Sequence[Condition]:
    """The first of the queue, and as many more as fit in memory and in time."""
    most = max(min(_GROUP_MODELS, int(_GROUP_S / window_s)), 1)
    groups = -(-len(queue) // most)  # of even size, as a small one has few turns to hide a spell in
    size, held_bytes, banks = -(-len(queue) // groups), 0.0, set()
    for index, condition in enumerate(queue[:size]):
        totals = condition.profile.totals
        held_bytes += 2 * (totals["file_bytes"] + totals["peak_live_bytes"])  # as packed and padded
        if condition.bank_key not in banks:
            banks.add(condition.bank_key)
            with suppress(Fault):  # its trial says what is wrong with its inputs
                held_bytes += sum(bank.nbytes for bank in condition.inputs())
        if index and held_bytes > _GROUP_BYTES:
            return queue[:index]
    return queue[:size]


def steady_trials(bench: Bench, group: Sequence[Condition]) -> list[Trial]:
    """A trial of each. A model that fails, even by crashing the runtime, spoils only its own."""
    target, board, rig = bench.instruments.target, bench.instruments.board, bench.rig
    assert isinstance(target, IsolatedTarget), "the rig's settings allow no other to be steady"
    target.release()
    trials = {condition.name: begin_trial() for condition in group}
    for each in group:
        try:
            hold = partial(target.hold, each.name, each.path, each.bank_key, each.inputs)
            bench.deploy(trials[each.name], each, hold)
        except Fault as fault:
            trials[each.name].faults.append(fault)
    loaded = [condition for condition in group if not trials[condition.name].faults]
    names, states = [condition.name for condition in loaded], [board.state()]
    again: list[Sequence[Condition]] = []
    if not target.holds(names):  # a crash took those that were loaded before it
        again = [loaded]
    elif loaded:
        try:
            timings = target.interleave(names, rig.window_s, rig.min_inferences, rig.threads)
            states.append(board.state())
            for name, timing in zip(names, timings, strict=True):
                trials[name].row |= timing._asdict()
                bench.judge_board(trials[name], states)
        except Fault as fault:  # nothing says whose it is, so halve the group until it is alone
            if half := len(loaded) // 2:
                again = [loaded[:half], loaded[half:]]
            else:
                trials[names[0]].faults.append(fault)
    for part in again:
        trials |= zip([each.name for each in part], steady_trials(bench, part), strict=True)
    return [trial.concluded() for trial in trials.values()]
