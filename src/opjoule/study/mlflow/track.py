"""Gathering a study's runs and sending them to MLflow."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock, Timeout

from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_json
from opjoule.records.campaign import Campaign
from opjoule.records.freeze import MANIFEST, open_freeze
from opjoule.study.campaigns import campaigns_in, git_commit, study_campaigns
from opjoule.study.layout import Study
from opjoule.study.mlflow.experiments import ARTIFACTS, DESCRIPTIONS
from opjoule.study.mlflow.lineage import Lineage
from opjoule.study.mlflow.model_runs import artifact_runs, model_runs
from opjoule.study.mlflow.report_runs import Report, published_runs, report_runs
from opjoule.study.mlflow.result_runs import result_runs, trial_runs
from opjoule.study.mlflow.run import Run, commit_tags
from opjoule.study.mlflow.store import Store, StoreError
from opjoule.study.params import Params

logger = logging.getLogger(__name__)


def track_stage(study: Study, params: Params) -> None:
    """The stamp is in neither Git nor DVC's cache, so this runs once in every clone."""
    write_json(study.artifacts / "tracked.json", _track(study, params, with_local=False))


def track_everything(study: Study, params: Params) -> None:
    """Local campaigns too, finished or not."""
    _track(study, params, with_local=True)


def _track(study: Study, params: Params, with_local: bool) -> dict[str, int]:
    with _alone(study):
        experiments: dict[str, list[Run]] = {name: [] for name in DESCRIPTIONS}
        for run in _runs(study, params, with_local):
            experiments[run.experiment].append(run)
        files = {run.name: run.tags["sha256"] for run in experiments[ARTIFACTS]}
        lineage = Lineage(files, commit_tags(git_commit(study), "tracking"))
        try:
            store = Store(study.home, lineage, params.workers)
            for name, runs in experiments.items():
                if (written := store.update(name, runs)) or runs:
                    logger.info(f"MLflow, {name}: {len(runs):,} runs, {written:,} written")
        except StoreError as error:
            raise OpjouleError(
                f"MLflow's store could not be updated: {error}\nThe study's files are untouched. "
                "Check MLFLOW_TRACKING_URI if it is set, or else delete mlflow.db to rebuild it. "
                "Then run `opjoule track`."
            ) from error
    logger.info('To browse them, run `mlflow ui` and choose "Model training" at its top left.')
    return {name: len(runs) for name, runs in experiments.items() if runs}


@contextmanager
def _alone(study: Study) -> Iterator[None]:
    study.work.mkdir(exist_ok=True)
    lock = FileLock(study.work / "track.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Another command is updating this study's MLflow. Waiting for it to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _runs(study: Study, params: Params, with_local: bool) -> Iterator[Run]:
    trainings = list(model_runs(study, params))
    yield from trainings
    yield from artifact_runs(study, trainings)

    campaigns = pooled = study_campaigns(study)
    if with_local:
        folders = [study.local_campaigns, study.stage_campaigns, study.shared_campaigns]
        campaigns = campaigns_in(folders)
        pooled = [*pooled, *_of_other_rigs(campaigns, pooled)]
    freeze = open_freeze(study.freeze) if (study.freeze / MANIFEST).exists() else None
    for simulated, folder in ((False, study.reports), (True, study.simulated_reports)):
        if report := Report.find(folder):
            yield from report_runs(report)
        yield from result_runs(pooled, freeze, simulated, report)
        for campaign in campaigns:
            if campaign.manifest.simulated == simulated:
                yield from trial_runs(campaign, report)
    if published := Report.find(study.published_reports):
        yield from published_runs(published)


def _of_other_rigs(campaigns: Sequence[Campaign], reported: Sequence[Campaign]) -> list[Campaign]:
    """Where the report has a rig, its results stay the report's, whatever else was measured."""
    rigs = {each.manifest.rig for each in reported}
    return [each for each in campaigns if each.manifest.rig not in rigs]
