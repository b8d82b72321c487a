"""The models that params.yaml describes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from opjoule.common.files import read_json
from opjoule.datasets.splits import load_split
from opjoule.datasets.tasks import TASKS, Task
from opjoule.models.training.recipe import FamilyCode, Recipe
from opjoule.records.freeze import Artifact
from opjoule.study.families import Pretrained, pretrained_models, replicate_name
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.syntax import family_imports


@dataclass(frozen=True)
class Member:
    """A model that the study trains."""

    family: str
    recipe: Recipe
    replicate_of: str | None = None

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def task(self) -> str:
        return self.recipe.task


Model = Member | Pretrained


def models(study: Study, params: Params) -> list[Model]:
    """The whole corpus, in the order of params.yaml."""
    corpus: list[Model] = []
    for name, family in params.families.items():
        if family.pretrained:
            corpus += pretrained_models(study, name, family)
        else:
            corpus += _built(study, params, name)
    return corpus


def members(study: Study, params: Params) -> list[Member]:
    return [model for model in models(study, params) if isinstance(model, Member)]


def _built(study: Study, params: Params, name: str) -> Iterator[Member]:
    family = params.families[name]
    code = family_code(study, family.file)
    for model, arguments in family.designs(name):
        width_alone = family.widths and len(arguments) == 1
        recipe = Recipe(
            name=model,
            task=family.task,
            width=arguments["width"] if width_alone else None,
            code=code,
            seed=params.seed,
            threads=params.threads,
            train=params.current.train[family.task],
            parameters={} if width_alone else arguments,
        )
        yield Member(name, recipe)
        for seed in family.replicate_seeds:
            yield Member(name, replace(recipe, name=replicate_name(model, seed), seed=seed), model)


def family_code(study: Study, file: str) -> FamilyCode:
    """Only files of the study, or beside a family outside it, are carried. Others are installed."""
    path = study.family_file(file)
    base = study.root if path.is_relative_to(study.root) else path.parent
    search = study.import_folders(path)
    code = family_imports(path, search)
    own = [each for each in code.files if each.is_relative_to(base)]
    return FamilyCode(
        file,
        sources={each.relative_to(base).as_posix(): each.read_bytes() for each in own},
        search=tuple(
            each.relative_to(base).as_posix() for each in search if each.is_relative_to(base)
        ),
        digest=code.digest,
    )


def task_definition(study: Study, task: str) -> Task:
    """One of the user's own must have been prepared, since its data give its shape and classes."""
    return TASKS.get(task) or load_split(study.splits(task), "fit").definition


def is_standin(study: Study, task: str) -> bool:
    return bool(read_json(study.acquired)[task]["standin"])


def artifacts(study: Study, params: Params) -> list[Artifact]:
    """Those that the convert stage has made."""
    return [
        Artifact(
            model=model.name,
            family=model.family,
            architecture=params.architecture(model.family),
            task=model.task,
            role=params.families[model.family].role,
            precision=precision,
            standin=is_standin(study, model.task),
            inputs=params.families[model.family].inputs,
            replicate_of=model.replicate_of,
        )
        for model in models(study, params)
        for precision in read_json(study.scores(model.name))["scores"]
        if precision != "checkpoint"
    ]
