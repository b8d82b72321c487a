"""A user's table of accuracies, matched to the files that they compare."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from opjoule.common.errors import OpjouleError
from opjoule.tabular.table import read_user_table

_NAMES = ("file", "model", "name")
_SCORES = ("accuracy", "acc", "top1", "top-1", "score")
_EXPECTED = "the columns file (or model) and accuracy"


def read_accuracies(path: Path) -> list[tuple[str, float]]:
    """Each named row with its accuracy as a fraction. A row with no accuracy is passed over."""
    if not path.exists():
        raise OpjouleError(f"{path} does not exist. Name a CSV table with {_EXPECTED}.")
    table = read_user_table(path, lambda c: bool(_naming(c) and _scoring(c)), _EXPECTED)
    score, *others = _scoring(table.columns)
    if others:
        raise OpjouleError(
            f"{path} has several columns of accuracy ({', '.join([score, *others])}). Call the one "
            "that you mean `accuracy`."
        )
    texts = table.text(score)
    names, texts = table.text(_naming(table.columns)[0])[texts != ""], texts[texts != ""]
    values = table.parse(texts.str.removesuffix("%").str.strip(), score)
    marked = texts.str.endswith("%") | ("%" in score or "percent" in score)
    plain = values[~marked]
    if (plain > 1).any() and ((plain > 0) & (plain <= 1)).any():
        raise OpjouleError(
            f"{path} mixes fractions and percentages: {plain.max():g} on line {plain.idxmax()}, "
            f"and {plain[plain > 0].min():g} on line {plain[plain > 0].idxmin()}. Write them alike."
        )
    values = values.mask(marked | (plain > 1).any(), values / 100)
    for line in values.index[~values.between(0, 1)]:
        raise OpjouleError(
            f"{path}, line {line}: {texts[line]!r} is no accuracy. Write it as 0.91 or 91%."
        )
    return list(zip(names, values.tolist(), strict=True))


def match_accuracies(
    given: Sequence[tuple[str, float]] | Mapping[str, float], files: Sequence[str]
) -> list[float | None]:
    """For each file, from the rows that name the most of its path, with or without .tflite."""
    rows = list(given.items() if isinstance(given, Mapping) else given)
    found: list[float | None] = []
    for file in files:
        overlaps = [_overlap(str(name), file) for name, _ in rows]
        most = max(overlaps, default=0)
        best = [row for row, overlap in zip(rows, overlaps, strict=True) if overlap == most > 0]
        if len({value for _, value in best}) > 1:
            values = " and ".join(f"{value:g} as {name}" for name, value in best)
            raise OpjouleError(f"{file} has several accuracies: {values}. Keep one.")
        twins = [other for other in files if best and _overlap(str(best[0][0]), other) == most]
        if len({Path(twin).resolve() for twin in twins}) > 1:
            raise OpjouleError(
                f"The accuracy of {best[0][0]} could be that of {' or '.join(twins)}. Write its "
                "folder too."
            )
        found.append(best[0][1] if best else None)
    return found


def _naming(columns: list[str]) -> list[str]:
    return [name for name in _NAMES if name in columns]


def _scoring(columns: list[str]) -> list[str]:
    words = {each: each.replace("_", " ").replace("(", " ").split() for each in columns}
    named = [each for each in columns if any(word in _SCORES for word in words[each])]
    return ["accuracy"] if "accuracy" in columns else named


def _overlap(name: str, file: str) -> int:
    """How many parts of the two paths agree, counted from the file's name."""
    count = 0
    for ours, theirs in zip(_parts(name), _parts(file), strict=False):
        if ours != theirs:
            break
        count += 1
    return count


def _parts(path: str) -> tuple[str, ...]:
    return PureWindowsPath(path.strip().casefold().removesuffix(".tflite")).parts[::-1]
