"""The model registry: a model for each of the corpus, and a version for each of its trainings."""

import logging
from collections.abc import Mapping

from mlflow import MlflowClient

from opjoule.study.mlflow.run import MODEL_FOLDER, Run
from opjoule.study.mlflow.stored import all_pages

logger = logging.getLogger(__name__)

CURRENT = "current"  # the alias of the version that the study holds
_OURS = "opjoule"  # a tag, since a team's registry also holds other projects' models
_SHOWN = ("family", "task", "standin", "sha256")


def register(client: MlflowClient, trainings: Mapping[str, Run]) -> None:
    """`trainings` are by run id. A version is a link to the run's files, and holds none itself."""
    models = {model.name: model for model in all_pages(client.search_registered_models)}
    ours = f"tags.{_OURS} = 'true'"
    versions = {each.run_id: each for each in all_pages(client.search_model_versions, ours)}
    for run_id, run in trainings.items():
        tags = {name: run.tags[name] for name in _SHOWN} | {_OURS: "true"}
        if not (model := models.get(run.name)):
            about = f"A model of the family {tags['family']}, for the task {tags['task']}."
            model = client.create_registered_model(run.name, {_OURS: "true"}, about)
        if _OURS not in model.tags:
            logger.warning("%s is not registered: another project's model has its name.", run.name)
            continue
        version = versions.get(run_id) or client.create_model_version(
            run.name,
            f"runs:/{run_id}/{MODEL_FOLDER}",
            run_id,
            tags | {"superseded": "false"},
            description=run.note or None,
            await_creation_for=0,
        )
        if str(model.aliases.get(CURRENT)) != str(version.version):
            for other in (each for each in versions.values() if each.name == run.name):
                mark = "false" if other.run_id == run_id else "true"
                client.set_model_version_tag(run.name, other.version, "superseded", mark)
            client.set_registered_model_alias(run.name, CURRENT, version.version)
