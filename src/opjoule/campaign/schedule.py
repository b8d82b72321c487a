"""The order of a campaign's trials."""

import random
from collections.abc import Sequence


def make_schedule(names: Sequence[str], repetitions: int, seed: int) -> list[list[str]]:
    """Each repetition holds every name once, in a seeded order of its own."""
    return [
        random.Random(f"{seed} {repetition}").sample(sorted(names), len(names))
        for repetition in range(repetitions)
    ]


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
