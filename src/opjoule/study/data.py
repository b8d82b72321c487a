"""The stages from raw data to splits and banks."""

import logging
import shutil

from opjoule.common.files import read_json, write_json
from opjoule.datasets.acquire import acquire, probe_sources
from opjoule.datasets.banks import write_bank
from opjoule.datasets.prepare import prepare
from opjoule.study.layout import Study
from opjoule.study.params import Params

logger = logging.getLogger(__name__)


def acquire_data(study: Study, params: Params) -> None:
    """Fill data/, which data.dvc then versions."""
    earlier = read_json(study.acquired) if study.acquired.exists() else {}
    settings, folders = params.current.data, {task: study.raw(task) for task in params.tasks}
    probe_sources(settings, folders, study.work)
    manifest = {
        task: acquire(
            task, settings, params.seed, folder, study.work, study.home, earlier.get(task)
        )
        for task, folder in folders.items()
    }
    for splits in study.artifacts.glob("splits/*"):
        if splits.is_dir() and splits.name not in params.tasks:
            shutil.rmtree(splits)  # no stage owns them now, yet some depend on all splits
    write_json(study.acquired, manifest)
    if standins := [task for task, entry in manifest.items() if entry["standin"]]:
        logger.info(
            f"Stand-in data for {', '.join(standins)}: real graphs, meaningless accuracies."
        )


def prepare_task(study: Study, params: Params, task: str) -> None:
    prepare(task, params.current.data, params.seed, study.raw(task), study.splits(task))


def write_banks(study: Study, params: Params) -> None:
    """A family that was trained on inputs of another scale gets the same examples in that one."""
    wanted = {(task, "standardised") for task in params.tasks}
    wanted |= {(family.task, family.inputs) for family in params.families.values()}
    for task, scaling in sorted(wanted):
        write_bank(task, study.splits(task), params.seed, study.bank(task, scaling), scaling)
