"""The stage that runs or resumes a campaign on a rig that needs no wiring."""

import logging
from pathlib import Path

from opjoule.bench.rigs import unavailable
from opjoule.campaign.campaign import frozen_rules, measure_freeze
from opjoule.campaign.plan import has_protocol
from opjoule.campaign.sitting import Sitting
from opjoule.common.files import write_bytes
from opjoule.records.campaign import (
    TOP_UPS,
    Campaign,
    find_campaigns,
    open_campaign,
    readable_campaigns,
)
from opjoule.records.freeze import open_freeze
from opjoule.study.campaigns import copy_campaign, git_commit, retire
from opjoule.study.layout import Study
from opjoule.study.params import Params, study_rig

logger = logging.getLogger(__name__)

_COVERED = "covers-freeze.txt"  # names the freeze, if the campaigns were made for an earlier one


def measure_rig(study: Study, params: Params, name: str) -> None:
    """The campaign lives in measurements/local/, where no DVC command reaches. DVC gets a copy.

    For a new freeze, the stage keeps its campaigns and tops them up with what they lack. With other
    settings, on another machine, or when it is forced to run again, it measures everything.
    """
    rig = study_rig(study, name, {})
    output = study.stage_campaigns / name
    if reason := unavailable(rig):
        logger.warning("%s is left out of the study: %s", name, reason)
        retire(study, output)
        write_bytes(output / "left-out.txt", f"{reason}\n".encode())
        return
    freeze = open_freeze(study.freeze)
    earlier = readable_campaigns(find_campaigns(output))
    as_before = rig
    if earlier and earlier[0].manifest.format_version == 1:  # from before there was steady timing
        as_before = study_rig(
            study, name, {"timing": "mean"} | (params.current.rigs.get(name) or {})
        )
    rules = frozen_rules(freeze)
    alike = all(has_protocol(each, as_before, rules, params.seed) for each in earlier)
    top_up = bool(earlier) and alike and _covered(output, earlier[0]) != freeze.id
    rig = as_before if top_up else rig
    sitting = Sitting(top_up=top_up, earlier=earlier, order="next", git_commit=git_commit(study))
    campaign = open_campaign(
        measure_freeze(freeze, rig, study.local_campaigns, params.seed, sitting=sitting)
    )
    kept = campaign.id in [each.id for each in earlier]
    if not (kept or campaign.manifest.extends):
        retire(study, output)
        copy_campaign(study, campaign.folder, output)
        return
    if not kept:
        copy_campaign(study, campaign.folder, output / TOP_UPS / campaign.id)
    write_bytes(output / _COVERED, f"{freeze.id}\n".encode())


def _covered(output: Path, first: Campaign) -> str | None:
    note = output / _COVERED
    return note.read_text().strip() if note.is_file() else first.manifest.freeze_id
