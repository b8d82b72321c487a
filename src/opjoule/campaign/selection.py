"""Which workloads one campaign measures: all of them, a named part, or what the rig still lacks."""

import logging
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from opjoule.campaign.plan import Request
from opjoule.campaign.workloads import Workload, unchanged
from opjoule.common.errors import OpjouleError
from opjoule.records.campaign import LAYER, NEVER_LOADED, Campaign, row_name, some
from opjoule.records.freeze import Pair
from opjoule.records.identity import Identity

logger = logging.getLogger(__name__)

PAIRS = "pairs"  # in `only`, the INT8 models of the freeze's matched pairs


class Selection(NamedTuple):
    workloads: list[Workload]
    extends: list[Campaign]  # that already hold trials of these same files
    bridge: list[str]  # measured again only to show the rig's drift


def extendable(earlier: Sequence[Campaign], rig: str, identity: Identity) -> list[Campaign]:
    """The finished campaigns of this same rig that a part can add to, oldest first."""
    found = []
    for campaign in sorted(earlier, key=lambda each: each.order_key):
        then = campaign.manifest
        alike = not then.simulated or then.planted_by == "file"
        if campaign.finished and alike and (then.rig, then.identity) == (rig, identity):
            try:
                found.append(campaign.read_whole())
            except OpjouleError as error:
                logger.warning("an earlier campaign does not count as measured. %s", error)
    return found


def select(request: Request, workloads: Sequence[Workload], identity: Identity) -> Selection:
    """The workloads that the request names, and their bridge to the rig's earlier campaigns.

    A top-up leaves out those that have all their valid trials, which may be all of them.
    """
    rig, chosen = request.rig, named(workloads, request.only, request.pairs)
    own = extendable(request.earlier, rig.name, identity) if request.only or request.top_up else []
    valid, refused, extends = Counter[str](), set(), []
    for campaign in own:
        same = unchanged(campaign, workloads)
        trials = campaign.trials.loc[campaign.trials["status"] == "ok", ["model", "precision"]]
        valid.update(name for name in map(row_name, trials.to_dict("records")) if name in same)
        refused |= same & {
            row_name(row)
            for row in campaign.suitability.to_dict("records")
            if not row["deployed"] and row["reason"] != NEVER_LOADED
        }
        extends += [campaign] * bool(same)
    models = [each for each in workloads if each.role not in ("calibration", LAYER)]
    measured = [each for each in models or workloads if valid[each.name]]
    if not measured:  # every model is new or was trained again, so nothing is added to
        if request.top_up and request.earlier:
            logger.info(
                "No earlier campaign has these files on this same rig, so all are measured."
            )
        return Selection(chosen, [], [])
    if request.top_up:
        done = refused | {name for name, trials in valid.items() if trials >= rig.repetitions}
        chosen = [each for each in chosen if each.name not in done]
        chosen += _partners(chosen, workloads, request.pairs)
    if not chosen:
        logger.info("Rig %s lacks nothing: earlier campaigns hold all these trials.", rig.name)
        return Selection([], extends, [])
    folders = some([str(each.folder) for each in extends])
    logger.info("This campaign adds to %s. Analyse them together.", folders)
    names = {each.name for each in chosen}
    others = [each for each in measured if each.name not in names]
    shared = len(measured) - len(others)
    bridge = _spread(others, request.bridge - shared)
    if again := [each.name for each in bridge]:
        logger.info("Measuring %s again, to show drift between the campaigns.", some(again))
    return Selection(chosen + bridge, extends, again)


def named(
    workloads: Sequence[Workload], names: Sequence[str], pairs: Sequence[Pair]
) -> list[Workload]:
    """The workloads that answer to any of the names, or with no names all of them."""
    if not names:
        return list(workloads)
    paired = {model for pair in pairs for model in (pair.standard, pair.depthwise)}

    def handles(each: Workload) -> set[str]:
        own = {each.name, each.model, each.family, each.task}
        return own | {PAIRS} if each.model in paired and each.precision == "int8" else own

    known = sorted(set().union(*map(handles, workloads)))
    if unknown := [name for name in names if name not in known]:
        near = get_close_matches(unknown[0], known) or known
        raise OpjouleError(
            f"Nothing that this rig would measure is named {unknown[0]!r}. Name a model, a family "
            f"or a task, such as {some(near)}."
        )
    # Layers are cut only from the models that are wanted.
    return [each for each in workloads if each.role == LAYER or handles(each).intersection(names)]


def _partners(
    chosen: Sequence[Workload], workloads: Sequence[Workload], pairs: Sequence[Pair]
) -> list[Workload]:
    """A pair is compared within one campaign's repetitions, so its other model must be there."""
    have = {each.model for each in chosen if each.precision == "int8"}
    members = [{pair.standard, pair.depthwise} for pair in pairs]
    wanted = set().union(*(both for both in members if both & have)) - have
    return [each for each in workloads if each.model in wanted and each.precision == "int8"]


def _spread(workloads: Sequence[Workload], count: int) -> list[Workload]:
    """From few MACs to many, since drift may touch small and large models differently."""
    int8 = [each for each in workloads if each.precision == "int8"]
    ranked = sorted(
        int8 if len(int8) >= count else workloads,
        key=lambda each: (each.profile.totals["macs"], each.name),
    )
    count = min(count, len(ranked))
    return [ranked[int((part + 0.5) * len(ranked) / count)] for part in range(count)]
