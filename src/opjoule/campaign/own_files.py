"""Workloads from the files that a user names."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar, get_args

from opjoule.bench.inputs import Array
from opjoule.campaign.banks import fit_bank, holds_indices, read_arrays
from opjoule.campaign.workloads import Workload, file_workload
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file
from opjoule.common.text import printable
from opjoule.graph.profile import Profile, profile_file
from opjoule.records.freeze import Precision

logger = logging.getLogger(__name__)
_Value = TypeVar("_Value")


def own_workloads(
    models: Sequence[Path],
    inputs: Sequence[Path],
    seed: int,
    shapes: Sequence[Sequence[int]] = (),
    families: Sequence[str] = (),
    resizable: bool = True,
) -> tuple[list[Workload], int]:
    """The workloads, and how many were reported and left out for a bad file or bad inputs.

    `inputs` holds nothing, one file for all the models, or one for each. So does `families`,
    unless its items are NAME=PATTERN. A `resizable` model with an open size needs `shapes`.
    """
    sources = _for_each("--inputs", inputs, len(models))
    stated = _families(models, families)
    if not inputs:
        logger.info("No --inputs: the figures are for seeded random ones.")
    read = cache(lambda path: (read_arrays(path), sha256_file(path)))
    if len(inputs) == 1:
        read(inputs[0])  # if it cannot be read, no model can be spared
    workloads, taken = [], {}
    for path, name, source, family in zip(models, _names(models), sources, stated, strict=True):
        try:
            profile = profile_file(path, shapes=shapes)
            if resizable:
                profile.require_shapes()
            bank = None
            if source:
                arrays, digest = read(source)
                bank = digest, _fitted(source, arrays, profile)
                taken[source, len(bank[1][0]) if bank[1] else 0] = True
        except OpjouleError as error:
            logger.error("%s", error)
            continue
        for caution in _cautions(profile, seeded=not inputs):
            logger.warning("%s: %s", name, caution)
        workloads.append(file_workload(name, family or "", "user", profile, seed, bank))
    for source, examples in taken:
        logger.info("Examples taken from %s: %d.", source, examples)
    if not workloads:
        raise OpjouleError("None of the files can be measured.")
    return _paired(workloads), len(models) - len(workloads)


def _for_each(flag: str, values: Sequence[_Value], models: int) -> Sequence[_Value | None]:
    if len(values) not in (0, 1, models):
        raise OpjouleError(
            f"{flag} is given {len(values)} times for {models} models. Give it once for all of "
            "them, or once for each in their order."
        )
    return [values[index % len(values)] if values else None for index in range(models)]


def _families(models: Sequence[Path], given: Sequence[str]) -> Sequence[str | None]:
    rules = [[printable(part.strip()) for part in text.split("=", 1)] for text in given]
    if not all(all(rule) for rule in rules) or len({len(rule) for rule in rules}) > 1:
        raise OpjouleError("Give every --family as a NAME, or every one as NAME=PATTERN.")
    if not rules or len(rules[0]) == 1:
        return _for_each("--family", [name for (name,) in rules], len(models))
    found: dict[Path, str] = {}
    for name, pattern in rules:
        matches = [path for path in models if path.match(pattern) or path.stem == pattern]
        if not matches:
            raise OpjouleError(
                f"No file matches the pattern of --family {name}={pattern}. Write it as in "
                "'small=tiny_*', with the quotes."
            )
        for path in matches:
            if found.setdefault(path, name) != name:
                raise OpjouleError(
                    f"{path} matches the patterns of both {found[path]} and {name}. Narrow one."
                )
    return [found.get(path) for path in models]


def _paired(workloads: Sequence[Workload]) -> list[Workload]:
    """`name.fp32` and `name.int8` are one model. One with no family is a family by itself."""
    versions = defaultdict(list)
    for each in workloads:
        base, _, ending = each.model.rpartition(".")
        versions[base if base and ending.lower() in get_args(Precision) else each.model].append(
            each
        )
    shared: dict[str, tuple[str, str]] = {}
    for base, group in versions.items():
        families = {each.family for each in group if each.family}
        if len({each.precision for each in group}) == len(group) > 1 >= len(families):
            shared |= {each.model: (base, max(families, default="")) for each in group}
        elif len(group) > 1:
            cause = "their families differ" if len(families) > 1 else "two have one precision"
            logger.warning("the files of %s are measured as separate models: %s", base, cause)
    paired = []
    for each in workloads:
        model, family = shared.get(each.model, (each.model, each.family))
        family = family or model
        paired.append(replace(each, model=model, family=family, architecture=family))
    return paired


def _cautions(profile: Profile, *, seeded: bool) -> list[str]:
    cautions: list[str] = [*profile.caveats()]
    if len(profile.signatures) > 1:
        cautions.append(f"of its signatures, only {profile.signature or 'the first'} is measured")
    if seeded and (indices := [port.name for port in profile.inputs if holds_indices(port)]):
        cautions.append(
            f"input {indices[0]!r} may be an index or a shape, and gets only 0 and 1. If the "
            "model then fails or skips work, give real values with --inputs"
        )
    return cautions


def _fitted(source: Path, arrays: Mapping[str, Array], profile: Profile) -> list[Array]:
    try:
        return fit_bank(arrays, profile.inputs)
    except OpjouleError as error:
        raise OpjouleError(f"{source} does not suit {profile.path}: {error}.") from error


def _names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem, with its folders if another has that stem, and a number if named twice."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    folders = defaultdict(set)
    for path in whole:
        folders[path.stem].add(path.parent)
    common = {stem: os.path.commonpath(list(parents)) for stem, parents in folders.items()}
    names, seen = [], Counter[str]()
    for path in whole:
        name = printable((path.parent.relative_to(common[path.stem]) / path.stem).as_posix())
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
