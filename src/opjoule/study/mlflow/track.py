"""Gathering a study's runs, sending them to MLflow, and opening its UI."""

import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_json
from opjoule.datasets.disk import locked
from opjoule.records.campaign import Campaign
from opjoule.records.freeze import MANIFEST, open_freeze
from opjoule.study.campaigns import campaigns_in, git_commit, study_campaigns
from opjoule.study.layout import Study
from opjoule.study.mlflow.database import database_uri, follow_move, own_database
from opjoule.study.mlflow.model_runs import artifact_runs, estimate_runs, model_runs
from opjoule.study.mlflow.registry import register
from opjoule.study.mlflow.result_runs import (
    Report,
    published_runs,
    report_runs,
    result_runs,
    trial_runs,
)
from opjoule.study.mlflow.runs import EXPERIMENTS, MODELS, Run, commit_tags
from opjoule.study.mlflow.store import Store
from opjoule.study.params import Params

logger = logging.getLogger(__name__)


def track_stage(study: Study, params: Params) -> None:
    """The stamp is in neither Git nor DVC's cache, so this runs once in every clone."""
    write_json(study.artifacts / "tracked.json", _track(study, params, with_local=False))
    logger.info("To browse them, run `opjoule track --ui`.")


def track_everything(study: Study, params: Params) -> None:
    """Local campaigns too, finished or not."""
    _track(study, params, with_local=True)


def shared_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def serve_ui(study: Study, port: int) -> None:
    """Become MLflow's server, which inherits the setting that turns its usage reports off."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # nine processes that no view needs
    command = [sys.executable, "-m", "mlflow", "ui", "--port", str(port), "--workers", "1"]
    os.execv(
        command[0], [*command, "--backend-store-uri", shared_uri() or database_uri(study.home)]
    )


def _track(study: Study, params: Params, with_local: bool) -> dict[str, int]:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # its own takes minutes
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # `dvc exp run --temp` or `--queue` works in a copy, and leaves the study itself as it was.
    variant = os.environ.get("DVC_EXP_NAME", "unnamed") if study.home != study.root else None
    commit, shared = commit_tags(git_commit(study), "tracking"), shared_uri()
    with locked(study.work / "track.lock"):
        experiments: dict[str, list[Run]] = {name: [] for name in EXPERIMENTS}
        for run in _runs(study, params, with_local):
            experiments[run.experiment].append(run)
        try:
            with nullcontext(shared) if shared else own_database(study.home) as uri:
                mlruns = None if shared else study.home / "mlruns"
                _send(Store(uri, params.name, mlruns, variant, commit, params.workers), experiments)
        except (MlflowException, SQLAlchemyError) as error:
            raise OpjouleError(
                f"MLflow's store could not be updated: {error}\nThe study's files are untouched. "
                "Check MLFLOW_TRACKING_URI if it is set, or else delete mlflow.db to rebuild it. "
                "Then run `opjoule track`."
            ) from error
    return {name: len(runs) for name, runs in experiments.items() if runs}


def _send(store: Store, experiments: dict[str, list[Run]]) -> None:
    gc.freeze()  # or each full collection walks all that MLflow imported, which triples a search
    if store.mlruns:
        follow_move(store)
    for name, runs in experiments.items():
        if (written := store.update(name, runs)) or runs:
            logger.info(f"MLflow, {name}: {len(runs):,} runs, {written:,} written")
    if not store.variant:
        register(store, experiments[MODELS])


def _runs(study: Study, params: Params, with_local: bool) -> Iterator[Run]:
    trainings = list(model_runs(study, params))
    yield from trainings
    yield from artifact_runs(study, trainings)
    yield from estimate_runs(study)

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
