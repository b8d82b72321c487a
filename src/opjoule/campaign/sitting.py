"""Which conditions one sitting measures: all of them, a named part, or what the rig still lacks."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, NamedTuple

from opjoule.campaign.conditions import Condition
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import LAYER, NEVER_LOADED, Campaign, row_name, some
from opjoule.records.freeze import Pair
from opjoule.records.identity import Identity

logger = logging.getLogger(__name__)

PAIRS = "pairs"  # in `only`, the INT8 models of the freeze's matched pairs


@dataclass(frozen=True)
class Sitting:
    only: Sequence[str] = ()  # models, families or tasks, "<model>.<precision>", or PAIRS
    top_up: bool = False  # leave out what the earlier campaigns have measured in full
    earlier: Sequence[Campaign] = ()  # of any rig; those of this one count
    bridge: int = 3  # models that a part shares with the earlier campaigns, to show drift
    order_seed: int | None = None  # of the trials' order. Without it, `order` says which is taken:
    # the campaign's seed, the next above it that the rig has not had, or such a one at random.
    order: Literal["seeded", "next", "random"] = "seeded"
    git_commit: str | None = None  # for the manifest


class Choice(NamedTuple):
    conditions: list[Condition]
    extends: list[Campaign]  # that already hold trials of these same files
    bridge: list[str]


def to_extend(sitting: Sitting, rig: str, identity: Identity) -> list[Campaign]:
    """The finished campaigns of this same rig that a part can add to, oldest first."""
    if not (sitting.only or sitting.top_up):
        return []
    found = []
    for campaign in sorted(sitting.earlier, key=lambda each: each.order_key):
        then = campaign.manifest
        other_simulator = then.simulated and then.format_version == 1  # it planted other costs
        if (
            campaign.finished
            and (then.rig, then.identity) == (rig, identity)
            and not other_simulator
        ):
            try:
                found.append(campaign.read_whole())
            except OpjouleError as error:
                logger.warning("an earlier campaign does not count as measured. %s", error)
    return found


def choose(
    conditions: Sequence[Condition],
    sitting: Sitting,
    own: Sequence[Campaign],
    pairs: Sequence[Pair],
    repetitions: int,
) -> Choice:
    """`own` is what `to_extend` gave. No condition is chosen if the rig lacks none."""
    chosen = named(conditions, sitting.only, pairs) if sitting.only else list(conditions)
    valid, refused, extends = Counter[str](), set(), []
    for campaign in own:
        same = _same_files(campaign, conditions)
        trials = campaign.trials.loc[campaign.trials["status"] == "ok", ["model", "precision"]]
        valid.update(name for name in map(row_name, trials.to_dict("records")) if name in same)
        refused |= same & {
            row_name(row)
            for row in campaign.suitability.to_dict("records")
            if not row["deployed"] and row["reason"] != NEVER_LOADED
        }
        extends += [campaign] * bool(same)
    models = [each for each in conditions if each.role not in ("calibration", LAYER)]
    measured = [each for each in models or conditions if valid[each.name]]
    if not measured:  # every model is new or was trained again, so nothing is added to
        return Choice(chosen, [], [])
    if sitting.top_up:
        chosen = [c for c in chosen if valid[c.name] < repetitions and c.name not in refused]
        chosen += _partners(chosen, conditions, pairs)
    names = {each.name for each in chosen}
    others = [each for each in measured if each.name not in names]
    shared = len(measured) - len(others)
    bridge = _spread(others, sitting.bridge - shared) if chosen else []
    return Choice(chosen + bridge, extends, [each.name for each in bridge])


def named(
    conditions: Sequence[Condition], names: Sequence[str], pairs: Sequence[Pair]
) -> list[Condition]:
    paired = {model for pair in pairs for model in (pair.standard, pair.depthwise)}

    def handles(each: Condition) -> set[str]:
        own = {each.name, each.model, each.family, each.task}
        return own | {PAIRS} if each.model in paired and each.precision == "int8" else own

    known = sorted(set().union(*map(handles, conditions)))
    if unknown := [name for name in names if name not in known]:
        near = get_close_matches(unknown[0], known) or known
        raise OpjouleError(
            f"Nothing that this rig would measure is named {unknown[0]!r}. Name a model, a family "
            f"or a task, such as {some(near)}."
        )
    # Layers are cut only from the models that are wanted.
    return [c for c in conditions if c.role == LAYER or handles(c).intersection(names)]


def _partners(
    chosen: Sequence[Condition], conditions: Sequence[Condition], pairs: Sequence[Pair]
) -> list[Condition]:
    """A pair is compared within one campaign's repetitions, so its other model must be there."""
    have = {each.model for each in chosen if each.precision == "int8"}
    members = [{pair.standard, pair.depthwise} for pair in pairs]
    wanted = set().union(*(both for both in members if both & have)) - have
    return [each for each in conditions if each.model in wanted and each.precision == "int8"]


def _same_files(campaign: Campaign, conditions: Sequence[Condition]) -> set[str]:
    then = campaign.models[["model", "precision", "sha256", "bank_sha256"]].to_dict("records")
    hashes = {row_name(row): (row["sha256"], row["bank_sha256"]) for row in then}
    return {c.name for c in conditions if hashes.get(c.name) == (c.sha256, c.bank_sha256)}


def _spread(conditions: Sequence[Condition], count: int) -> list[Condition]:
    """From few MACs to many, since drift may touch small and large models differently."""
    int8 = [each for each in conditions if each.precision == "int8"]
    ranked = sorted(
        int8 if len(int8) >= count else conditions,
        key=lambda each: (each.profile.totals["macs"], each.name),
    )
    count = min(count, len(ranked))
    return [ranked[int((part + 0.5) * len(ranked) / count)] for part in range(count)]
