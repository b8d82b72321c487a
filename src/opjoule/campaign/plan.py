"""What is asked for, the manifest that follows from it, and the campaign that it resumes."""

import logging
import platform
import random
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from opjoule import __version__
from opjoule.bench.instruments import Instruments
from opjoule.bench.interfaces import Meter, Target
from opjoule.bench.rigs import departures, parse_rig
from opjoule.bench.settings import RigSettings
from opjoule.bench.thresholds import Validity
from opjoule.campaign.workloads import Workload, unchanged
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_json
from opjoule.records.campaign import (
    MANIFEST,
    SHAM,
    Campaign,
    Manifest,
    find_campaigns,
    open_campaign,
    readable_campaigns,
    some,
)
from opjoule.records.freeze import Freeze, Pair
from opjoule.records.identity import differences
from opjoule.records.lock import LOCK
from opjoule.records.migrate import timed_easiest_example
from opjoule.records.register import SCRATCH

logger = logging.getLogger(__name__)

_Changes = Callable[[Campaign], list[str]]


@dataclass(frozen=True)
class Request:
    """What to measure, on which rig, and where to keep it."""

    rig: RigSettings
    folder: Path  # in which the campaign gets a folder of its own, unless `in_place`
    seed: int  # of the seeded examples, of a simulation, and of the first order
    in_place: bool = False

    freeze: Freeze | None = None
    # Without a freeze, which has its own:
    workloads: Sequence[Workload] = ()
    rules: Validity = field(default_factory=Validity)

    only: Sequence[str] = ()  # models, families or tasks, "<model>.<precision>", or "pairs"
    per_op: bool = False  # also measure each layer of those alone
    top_up: bool = False  # leave out what the earlier campaigns have measured in full
    earlier: Sequence[Campaign] = ()  # of any rig; those of this one count
    bridge: int = 3  # models that a part shares with the earlier campaigns, to show drift

    order_seed: int | None = None  # without it, the trials take an order that the rig has not had:
    random_order: bool = False  # a random one, or else the next after `seed`
    git_commit: str | None = None

    # Objects in place of the rig's parts of kind `own`. They stay the caller's to close.
    meter: Meter | None = None
    target: Target | None = None

    @property
    def pairs(self) -> list[Pair]:
        return self.freeze.manifest.pairs if self.freeze else []


def make_manifest(
    request: Request, instruments: Instruments, workloads: Sequence[Workload], **fields: Any
) -> Manifest:
    """That of a new campaign, which sorts after those beside it. `fields` are further ones."""
    rig, rules, freeze, seed = request.rig, request.rules, request.freeze, request.seed
    others = [*neighbours(request.folder, in_place=request.in_place), *request.earlier]
    now, order_seed = datetime.now(UTC), _order_seed(request, others)
    just_after = (each.order_key[0] + timedelta(milliseconds=1) for each in others)
    names = [workload.name for workload in workloads] + [SHAM] * rig.metered
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise OpjouleError(f"Two of the graphs to measure are named {twice[0]}. Rename your model.")
    software = {
        "opjoule": __version__,
        "python": platform.python_version(),
        "numpy": version("numpy"),
    }
    manifest = Manifest(
        id=f"{rig.name}-{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}",
        rig=rig.name,
        rig_settings=rig.flat(),
        departures=departures(rig),
        identity=instruments.identity(),
        simulated=rig.simulated,
        metered=rig.metered,
        latency_method=rig.timing,
        boundary=(rig.boundary or instruments.meter.boundary) if instruments.meter else None,
        machine=instruments.machine(),
        hardware=instruments.hardware(),
        software=software | dict(instruments.target.software),
        seed=seed,
        order_seed=order_seed,
        schedule=make_schedule(names, rig.repetitions, order_seed),
        started_utc=now.isoformat(timespec="seconds"),
        order_utc=max([now, *just_after]).isoformat(timespec="microseconds"),
        git_commit=request.git_commit,
        plan_sha256="",
        files={each.name: each.digest for each in workloads},
        freeze_id=freeze.id if freeze else None,
        pairs=request.pairs,
        analysis=freeze.manifest.analysis if freeze else {},
        validity=rules.model_dump(mode="json"),
        waivers=freeze.manifest.waivers if freeze else {},
        standin=any(workload.standin for workload in workloads),
        **fields,
    )
    digest = sha256_json([_protocol(rig, rules, seed), _setup(manifest), manifest.files])
    return manifest.model_copy(update={"plan_sha256": digest})


def make_schedule(names: Sequence[str], repetitions: int, seed: int) -> list[list[str]]:
    """Each repetition holds every name once, in a seeded order of its own."""
    return [
        random.Random(f"{seed} {repetition}").sample(sorted(names), len(names))
        for repetition in range(repetitions)
    ]


def _order_seed(request: Request, others: Sequence[Campaign]) -> int:
    if request.order_seed is not None:
        return request.order_seed
    used = {each.manifest.order_seed for each in others if each.manifest.rig == request.rig.name}
    first = secrets.randbelow(10**9) if request.random_order else request.seed
    return next(seed for seed in count(first) if seed not in used)


def has_protocol(campaign: Campaign, rig: RigSettings, rules: Validity, seed: int) -> bool:
    """Whether it was measured with these settings and thresholds. Notes may differ."""
    try:
        return not _protocol_differences(campaign.manifest, rig, rules, seed)
    except OpjouleError:  # settings that this release refuses
        return False


def neighbours(campaigns: Path, *, in_place: bool) -> list[Campaign]:
    """The campaigns that a new one will lie among."""
    if not in_place:
        return readable_campaigns(find_campaigns(campaigns), quiet=True)
    own = campaigns.resolve()
    beside = (path.parent for path in own.parent.glob(f"[!.]*/{MANIFEST}"))
    return readable_campaigns((folder for folder in beside if folder != own), quiet=True)


def campaign_to_resume(
    request: Request, manifest: Manifest, workloads: Sequence[Workload]
) -> Campaign | None:
    """The campaign that has the plan of this `manifest`, if there is one."""
    find = _campaign_at if request.in_place else _campaign_among
    return find(request, partial(_differences, request, manifest, workloads))


def _campaign_among(request: Request, changes_from: _Changes) -> Campaign | None:
    """The newest unfinished one that nothing keeps from going on."""
    left = []
    found = readable_campaigns(find_campaigns(request.folder))
    for campaign in sorted(found, key=lambda each: each.order_key, reverse=True):
        if campaign.finished or campaign.manifest.rig != request.rig.name:
            continue
        try:
            if not (changes := changes_from(campaign)):
                return campaign
        except OpjouleError as error:
            changes = [str(error)]
        left.append((campaign.folder, "; ".join(changes)))
    for folder, causes in left:
        logger.warning(
            "Leaving the unfinished %s as it is, since its plan differs: %s.", folder, causes
        )
    return None


def _campaign_at(request: Request, changes_from: _Changes) -> Campaign | None:
    """The campaign in a folder that the user named, or None if the folder is free for one."""
    folder = request.folder
    if (folder / MANIFEST).is_file():
        campaign = open_campaign(folder)
        if not (changes := changes_from(campaign)):
            return campaign
        fault = f"holds a campaign whose plan differs: {'; '.join(changes)}"
    elif folder.exists() and not all(p.match(SCRATCH) or p.name == LOCK for p in folder.iterdir()):
        fault = "holds other files, and a campaign needs a folder to itself"
    else:
        return None
    raise OpjouleError(f"{folder} {fault}. It is left as it is; name a new folder.")


def _protocol(rig: RigSettings, rules: Validity, seed: int) -> dict[str, Any]:
    return rig.protocol() | {f"validity.{key}": value for key, value in rules} | {"seed": seed}


def _protocol_differences(
    then: Manifest, rig: RigSettings, rules: Validity, seed: int
) -> list[str]:
    """Stored settings are read only with the parts of `rig`, so a campaign can load no other."""
    kinds = {role: then.rig_settings.get(role) for role in rig.kinds}
    if kinds != rig.kinds:
        return differences(kinds, rig.kinds)
    source = f"the settings of campaign {then.id}"
    stored = parse_rig(then.rig_settings, source), Validity.parse(then.validity, source)
    return differences(_protocol(*stored, then.seed), _protocol(rig, rules, seed))


def _setup(manifest: Manifest) -> dict[str, Any]:
    """The rig's identity and libraries.

    An upgrade of opjoule changes no real rig, but a simulated one is opjoule itself.
    """
    free = {*manifest.identity, *(() if manifest.simulated else ["opjoule"])}
    versions = {f"{name} version": v for name, v in manifest.software.items() if name not in free}
    return manifest.identity | versions


def _differences(
    request: Request, now: Manifest, workloads: Sequence[Workload], campaign: Campaign
) -> list[str]:
    """What keeps this run from carrying the campaign on, each named by its key.

    Another freeze of the same files does not: the campaign keeps its first pairs and analysis.
    """
    then = campaign.manifest
    if then.rig != now.rig:  # nearly every key would differ
        return differences({"rig": then.rig}, {"rig": now.rig})
    found = _protocol_differences(then, request.rig, request.rules, now.seed)
    found += [each for each in differences(_setup(then), _setup(now)) if each not in found]
    if request.order_seed is not None:
        found += differences({"--seed": then.order_seed}, {"--seed": now.order_seed})
    both = then.files.keys() & now.files.keys()
    changes = {
        "files, shapes or inputs that changed": both - unchanged(campaign, workloads),
        "models added": now.files.keys() - both,
        "models taken out": then.files.keys() - both,
    }
    if timed_easiest_example(then.latency_method, then.software):
        varying = {each.name for each in workloads if each.work_varies}
        changes["models that an older opjoule timed by their easiest example"] = varying
    return found + [f"{what}: {some(sorted(names))}" for what, names in changes.items() if names]
