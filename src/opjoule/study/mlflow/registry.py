"""The model registry: a model for each of the study's, and a version for each of its trainings."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from opjoule.study.mlflow.runs import MODEL_FOLDER, MODELS, Run
from opjoule.study.mlflow.store import STUDY, Store, all_pages

logger = logging.getLogger(__name__)

CURRENT = "current"  # the alias of the version that the study holds
_OURS = "opjoule"  # a tag, since a team's registry also holds other projects' models
_SHOWN = ("family", "task", "standin", "sha256.")  # how the tags taken from its run begin


def register(store: Store, trainings: Sequence[Run]) -> None:
    """A version is a link to its run's files, and holds none itself."""
    client, stored = store.client, store.runs[MODELS]
    run_ids = {each.info.run_id for each in stored.values() if each.info and STUDY in each.tags}
    models = {model.name: model for model in all_pages(client.search_registered_models)}
    versions = defaultdict(list)
    for version in all_pages(client.search_model_versions, f"tags.{_OURS} = 'true'"):
        if store.mlruns or version.run_id in run_ids:
            versions[version.name].append(version)

    def name_of(run: Run) -> str:
        """The first study to register a name keeps it. The others put theirs in front."""
        qualified, model = f"{store.study}.{run.name}", models.get(run.name)
        if model and STUDY in model.tags and not store.mlruns:
            free = model.tags[STUDY] == store.study
        else:
            free = not model or bool(versions[run.name]) or (store.mlruns and _OURS in model.tags)
        return run.name if free and qualified not in models else qualified

    qualified = []
    for run in trainings:
        if not run.files or not (info := stored[run.key].info) or stored[run.key].removed:
            continue
        name, owner = name_of(run), {_OURS: "true", STUDY: store.study}
        qualified += [name] if name != run.name else []
        if not (model := models.get(name)):
            about = f"A model of the family {run.tags['family']}, for the task {run.tags['task']}."
            model = client.create_registered_model(name, owner, about)
        if model.tags.get(STUDY) != store.study:
            client.set_registered_model_tag(name, STUDY, store.study)
        tags = {key: value for key, value in run.tags.items() if key.startswith(_SHOWN)}
        tags |= owner | {"superseded": "false"}
        version = next((each for each in versions[name] if each.run_id == info.run_id), None)
        version = version or client.create_model_version(
            name,
            f"runs:/{info.run_id}/{MODEL_FOLDER}",
            info.run_id,
            tags,
            description=run.note or None,
            await_creation_for=0,
        )
        for key, value in tags.items() - version.tags.items():
            client.set_model_version_tag(name, version.version, key, value)
        if "sha256" in version.tags:  # earlier releases did not say of which file
            client.delete_model_version_tag(name, version.version, "sha256")
        if str(model.aliases.get(CURRENT)) != str(version.version):
            for other in versions[name]:
                if other.run_id != info.run_id:
                    client.set_model_version_tag(name, other.version, "superseded", "true")
            client.set_registered_model_alias(name, CURRENT, version.version)
    if qualified:
        logger.warning(
            f"others on this server have taken {len(qualified)} of the models' names, so this "
            f"study's are registered as {qualified[0]} and so on"
        )
