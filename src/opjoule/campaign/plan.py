"""A campaign's manifest and schedule, and whether an earlier campaign has the same plan."""

import logging
import platform
import random
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from opjoule import __version__
from opjoule.bench.instruments import Instruments
from opjoule.bench.rigs import departures, parse_rig
from opjoule.bench.settings import RigSettings
from opjoule.bench.thresholds import Validity
from opjoule.campaign.selection import resized_since
from opjoule.campaign.workloads import Workload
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
from opjoule.records.freeze import Freeze
from opjoule.records.identity import differences, file_digest
from opjoule.records.lock import LOCK
from opjoule.records.migrate import timed_easiest_example
from opjoule.records.register import SCRATCH

logger = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What a run is about to measure. `manifest` is the one that a new campaign would have."""

    rig: RigSettings
    rules: Validity
    workloads: Sequence[Workload]
    manifest: Manifest


def make_plan(
    instruments: Instruments,
    rules: Validity,
    workloads: Sequence[Workload],
    freeze: Freeze | None,
    seed: int,
    **fields: Any,
) -> Plan:
    """`fields` are further ones of the manifest. `placed_after` settles its order."""
    rig, now = instruments.rig, datetime.now(UTC)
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
        schedule=make_schedule(names, rig.repetitions, seed),
        started_utc=now.isoformat(timespec="seconds"),
        plan_sha256="",
        files={each.name: file_digest(each.sha256, each.bank_sha256) for each in workloads},
        freeze_id=freeze.id if freeze else None,
        pairs=freeze.manifest.pairs if freeze else [],
        analysis=freeze.manifest.analysis if freeze else {},
        validity=rules.model_dump(mode="json"),
        waivers=freeze.manifest.waivers if freeze else {},
        standin=any(workload.standin for workload in workloads),
        **fields,
    )
    digest = sha256_json([_protocol(rig, rules, seed), _setup(manifest), manifest.files])
    return Plan(rig, rules, workloads, manifest.model_copy(update={"plan_sha256": digest}))


def make_schedule(names: Sequence[str], repetitions: int, seed: int) -> list[list[str]]:
    """Each repetition holds every name once, in a seeded order of its own."""
    return [
        random.Random(f"{seed} {repetition}").sample(sorted(names), len(names))
        for repetition in range(repetitions)
    ]


def placed_after(others: Sequence[Campaign], manifest: Manifest, random_order: bool) -> Manifest:
    """A new campaign sorts after the `others`, and takes an order that its rig has not had."""
    order_seed = manifest.order_seed
    if order_seed is None:
        used = {each.manifest.order_seed for each in others if each.manifest.rig == manifest.rig}
        first = secrets.randbelow(10**9) if random_order else manifest.seed
        order_seed = next(seed for seed in count(first) if seed not in used)
    just_after = (each.order_key[0] + timedelta(milliseconds=1) for each in others)
    return manifest.model_copy(
        update={
            "order_seed": order_seed,
            "schedule": make_schedule(manifest.schedule[0], len(manifest.schedule), order_seed),
            "order_utc": max([datetime.now(UTC), *just_after]).isoformat(timespec="microseconds"),
        }
    )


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


def campaign_among(campaigns: Path, plan: Plan) -> Campaign | None:
    """The newest unfinished campaign with this plan, if there is one."""
    left = []
    found = readable_campaigns(find_campaigns(campaigns))
    for campaign in sorted(found, key=lambda each: each.order_key, reverse=True):
        if campaign.finished or campaign.manifest.rig != plan.rig.name:
            continue
        try:
            if not (changes := _differences(campaign, plan)):
                return campaign
        except OpjouleError as error:
            changes = [str(error)]
        left.append((campaign.folder, "; ".join(changes)))
    for folder, causes in left:
        logger.warning(
            "Leaving the unfinished %s as it is, since its plan differs: %s.", folder, causes
        )
    return None


def campaign_at(folder: Path, plan: Plan) -> Campaign | None:
    """The campaign in a folder that the user named, or None if the folder is free for one."""
    if (folder / MANIFEST).is_file():
        campaign = open_campaign(folder)
        if not (changes := _differences(campaign, plan)):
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


def _differences(campaign: Campaign, plan: Plan) -> list[str]:
    """What keeps this run from carrying the campaign on, each named by its key.

    Another freeze of the same files does not: the campaign keeps its first pairs and analysis.
    """
    then, now = campaign.manifest, plan.manifest
    if then.rig != now.rig:  # nearly every key would differ
        return differences({"rig": then.rig}, {"rig": now.rig})
    found = _protocol_differences(then, plan.rig, plan.rules, now.seed)
    found += [each for each in differences(_setup(then), _setup(now)) if each not in found]
    if now.order_seed is not None:
        found += differences({"--seed": then.order_seed}, {"--seed": now.order_seed})
    both = then.files.keys() & now.files.keys()
    changed = {name for name in both if then.files[name] != now.files[name]}
    with suppress(OpjouleError):  # a damaged table is written anew
        changed |= resized_since(campaign, plan.workloads)
    changes = {
        "files, shapes or inputs that changed": changed,
        "models added": now.files.keys() - both,
        "models taken out": then.files.keys() - both,
    }
    if timed_easiest_example(then.latency_method, then.software):
        varying = {each.name for each in plan.workloads if each.work_varies}
        changes["models that an older opjoule timed by their easiest example"] = varying
    return found + [f"{what}: {some(sorted(names))}" for what, names in changes.items() if names]
