"""Deciding which campaign a run belongs to: an unfinished one with the same plan, or a new one."""

import logging
import secrets
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from opjoule.bench import machine
from opjoule.bench.rigs import departures
from opjoule.bench.settings import RigSettings, Validity
from opjoule.campaign.conditions import Condition
from opjoule.campaign.schedule import make_schedule
from opjoule.campaign.sitting import Sitting
from opjoule.campaign.trial import Bench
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
from opjoule.records.identity import differences
from opjoule.records.lock import LOCK
from opjoule.records.register import SCRATCH

logger = logging.getLogger(__name__)


def plan_campaign(
    bench: Bench, conditions: Sequence[Condition], freeze: Freeze | None, seed: int
) -> Manifest:
    """The manifest that a new campaign would have. `in_its_place` settles its order."""
    rig, instruments, now = bench.rig, bench.instruments, datetime.now(UTC)
    names = [condition.name for condition in conditions] + [SHAM] * rig.metered
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise OpjouleError(f"Two of the graphs to measure are named {twice[0]}. Rename your model.")
    plan = Manifest(
        id=f"{rig.name}-{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}",
        rig=rig.name,
        rig_settings=rig.model_dump(mode="json"),
        departures=departures(rig),
        identity=instruments.identity(rig),
        simulated=rig.simulated,
        metered=rig.metered,
        latency_method=rig.timing,
        boundary=(rig.boundary or instruments.meter.boundary) if instruments.meter else None,
        machine=instruments.machine(),
        hardware=instruments.hardware(rig),
        software=machine.software() | dict(instruments.target.software),
        seed=seed,
        schedule=make_schedule(names, rig.repetitions, seed),
        started_utc=now.isoformat(timespec="seconds"),
        plan_sha256="",
        files={each.name: _digest(each.sha256, each.bank_sha256) for each in conditions},
        freeze_id=freeze.id if freeze else None,
        pairs=freeze.manifest.pairs if freeze else [],
        analysis=freeze.manifest.analysis if freeze else {},
        validity=bench.rules.model_dump(mode="json"),
        waivers=freeze.manifest.waivers if freeze else {},
        standin=any(condition.standin for condition in conditions),
    )
    return plan.model_copy(update={"plan_sha256": sha256_json([_terms(plan), plan.files])})


def in_its_place(plan: Manifest, others: Sequence[Campaign], sitting: Sitting) -> Manifest:
    """A new campaign sorts after the `others`, and takes the order that its sitting asks for."""
    order_seed = plan.order_seed
    if order_seed is None:
        used = {each.manifest.order_seed for each in others if each.manifest.rig == plan.rig}
        first = secrets.randbelow(10**9) if sitting.order == "random" else plan.seed
        unused = (seed for seed in count(first) if seed not in used)
        order_seed = first if sitting.order == "seeded" else next(unused)
    just_after = (each.order_key[0] + timedelta(milliseconds=1) for each in others)
    return plan.model_copy(
        update={
            "order_seed": order_seed,
            "schedule": make_schedule(plan.schedule[0], len(plan.schedule), order_seed),
            "order_utc": max([datetime.now(UTC), *just_after]).isoformat(timespec="microseconds"),
        }
    )


def _digest(sha256: str, bank_sha256: str) -> str:
    return sha256_json([sha256, bank_sha256])[:16]


def has_protocol(campaign: Campaign, rig: RigSettings, rules: Validity, seed: int) -> bool:
    """Whether it was measured with these settings and thresholds. Notes may differ."""
    try:
        return _stored_protocol(campaign.manifest) == _protocol(rig, rules, seed)
    except OpjouleError:  # settings that this release refuses
        return False


def _protocol(rig: RigSettings, rules: Validity, seed: int) -> dict[str, Any]:
    return rig.protocol() | {f"validity.{key}": value for key, value in rules} | {"seed": seed}


def _stored_protocol(manifest: Manifest) -> dict[str, Any]:
    source = f"the settings of campaign {manifest.id}"
    rig = RigSettings.parse({"timing": manifest.latency_method} | manifest.rig_settings, source)
    return _protocol(rig, Validity.parse(manifest.validity, source), manifest.seed)


def _terms(manifest: Manifest) -> dict[str, Any]:
    """With the files, all that must be the same for a run to carry a campaign on.

    An upgrade of opjoule changes no real rig, but a simulated one is opjoule itself.
    """
    free = {*manifest.identity, *(() if manifest.simulated else ["opjoule"])}
    versions = {f"{name} version": v for name, v in manifest.software.items() if name not in free}
    freeze = {"freeze": manifest.freeze_id}
    return _stored_protocol(manifest) | manifest.identity | versions | freeze


def _differences(campaign: Campaign, plan: Manifest) -> list[str]:
    """What keeps this run from carrying the campaign on, each named by its key."""
    then = campaign.manifest
    if then.rig != plan.rig:  # nearly every key would differ
        return differences({"rig": then.rig}, {"rig": plan.rig})
    found = differences(_terms(then), _terms(plan))
    if plan.order_seed is not None:
        found += differences({"--seed": then.order_seed}, {"--seed": plan.order_seed})
    files = then.files or {  # format 1 has them only in its table
        f"{row.model}.{row.precision}": _digest(row.sha256, row.bank_sha256)
        for row in campaign.models.itertuples()
    }
    both = files.keys() & plan.files.keys()
    changes = {
        "files or inputs that changed": [name for name in both if files[name] != plan.files[name]],
        "models added": plan.files.keys() - both,
        "models taken out": files.keys() - both,
    }
    return found + [f"{what}: {some(sorted(names))}" for what, names in changes.items() if names]


def neighbours(campaigns: Path, *, in_place: bool) -> list[Campaign]:
    """The campaigns that a new one will lie among."""
    if not in_place:
        return readable_campaigns(find_campaigns(campaigns), quiet=True)
    own = campaigns.resolve()
    beside = (path.parent for path in own.parent.glob(f"[!.]*/{MANIFEST}"))
    return readable_campaigns((folder for folder in beside if folder != own), quiet=True)


def campaign_among(campaigns: Path, plan: Manifest) -> Campaign | None:
    """The newest unfinished campaign with this plan, if there is one."""
    left = []
    found = readable_campaigns(find_campaigns(campaigns))
    for campaign in sorted(found, key=lambda each: each.order_key, reverse=True):
        if campaign.finished or campaign.manifest.rig != plan.rig:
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


def campaign_at(folder: Path, plan: Manifest) -> Campaign | None:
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
