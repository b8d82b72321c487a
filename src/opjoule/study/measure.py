"""The stage that runs or resumes a campaign on a rig that needs no wiring."""

import logging
from pathlib import Path
from typing import Any

from opjoule.campaign.measure import frozen_rules, run_campaign
from opjoule.campaign.plan import Request, has_protocol
from opjoule.common.files import read_json, sha256_json, write_bytes, write_json
from opjoule.records.campaign import (
    TOP_UPS,
    Campaign,
    find_campaigns,
    readable_campaigns,
)
from opjoule.records.freeze import open_freeze
from opjoule.study.campaigns import copy_campaign, git_commit, local_folder, retire
from opjoule.study.check import read_stamp
from opjoule.study.layout import Study
from opjoule.study.params import Params, study_rig
from opjoule.study.syntax import LIBRARIES, versions

logger = logging.getLogger(__name__)

_COVERS = "covers.json"  # what the stage's campaigns stand for


def measure_rig(study: Study, params: Params, name: str) -> None:
    """The campaign lives in measurements/local/, where no DVC command reaches. DVC gets a copy.

    For a new freeze, the stage keeps its campaigns and tops them up with what they lack. With other
    settings, code or libraries, on another machine, or when it is forced, it measures everything.
    """
    rig = study_rig(study, name, {})
    output = study.stage_campaigns / name
    if reason := rig.target.unavailable():
        logger.warning("%s is left out of the study: %s", name, reason)
        retire(study, output)
        write_bytes(output / "left-out.txt", f"{reason}\n".encode())
        return
    freeze = open_freeze(study.freeze)
    earlier = readable_campaigns(find_campaigns(output))
    as_before = rig
    first = earlier[0].manifest if earlier else None
    if first and first.latency_method == "mean" and "timing" not in first.departures:
        # The preset may have gone over to steady timing since, which would pool with nothing.
        as_before = study_rig(study, name, {"timing": "mean"} | params.rig_settings(name))
    rules = frozen_rules(freeze)
    alike = all(has_protocol(each, as_before, rules, params.seed) for each in earlier)
    stamp = read_stamp(study, "measure")
    covers = {
        "inputs": [freeze.id, sha256_json(rig.model_dump(mode="json"))],
        "measured_by": [stamp.get("code"), stamp.get("libraries")],
        "params": stamp.get("params"),
    }
    top_up = bool(earlier) and alike and _may_top_up(output, earlier[0], covers)
    rig = as_before if top_up else rig
    request = Request(
        rig,
        local_folder(study),
        params.seed,
        freeze=freeze,
        top_up=top_up,
        earlier=earlier,
        git_commit=git_commit(study),
    )
    campaign = run_campaign(request)
    kept = campaign.id in [each.id for each in earlier]
    if not (kept or campaign.manifest.extends):
        retire(study, output)
        copy_campaign(study, campaign.folder, output)
    elif not kept:
        copy_campaign(study, campaign.folder, output / TOP_UPS / campaign.id)
    write_json(output / _COVERS, covers)


def _may_top_up(output: Path, first: Campaign, now: dict[str, Any]) -> bool:
    """Not with other code or libraries, nor if nothing changed: then the stage was forced."""
    if not (output / _COVERS).is_file():  # measured before an upgrade, which keeps its trials
        used, installed = first.manifest.software, versions(LIBRARIES.values())
        return all(used[name] == installed[name] for name in used.keys() & installed.keys())
    then = read_json(output / _COVERS)
    return bool(then["measured_by"] == now["measured_by"] and then != now)
