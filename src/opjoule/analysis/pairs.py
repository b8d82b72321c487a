"""Which models are compared in pairs. They are chosen from the settings and the graphs alone.

A pair's first model is stored as `standard` and its second as `depthwise`, after the paper's.
"""

import pandas as pd

from opjoule.analysis.settings import PAPERS_PAIRS, AnalysisSettings
from opjoule.common.arrays import Floats
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.records.freeze import Pair

COMPARED = ("macs", "activation_bytes", "byte_access_proxy")
MEMBERS = ["standard", "depthwise"]
_NAMES = ("architecture", "family", "model")  # what a declared name can be, the widest first


def mac_difference(first: Floats, second: Floats | float) -> Floats:
    """|a - b| over the mean of the two."""
    return abs(first - second) / ((first + second) / 2)


def matched_pairs(predictors: pd.DataFrame, settings: AnalysisSettings) -> list[Pair]:
    """The pairs to test. Of each declaration, the closest in each task is primary.

    Two models that are declared by name are a pair however far apart their MACs are.
    """
    pairs: dict[tuple[str, str], Pair] = {}
    for declared in settings.pairs:
        rows = _combinations(predictors, *declared)
        if list(rows[MEMBERS].itertuples(index=False, name=None)) != [declared]:
            rows = rows[rows["mac_difference"] < settings.pair_mac_difference]
        rows = rows.assign(primary=~rows["task"].duplicated())
        for row in rows[list(Pair.model_fields)].to_dict("records"):
            if (members := (row["standard"], row["depthwise"])) not in pairs or row["primary"]:
                pairs[members] = Pair(**row)
    return sorted(pairs.values(), key=lambda pair: (pair.task, pair.mac_difference))


def check_pairs(predictors: pd.DataFrame, settings: AnalysisSettings) -> list[Notice]:
    """Warnings of declarations that give no pair. A name that nothing has is an error."""
    if settings.pairs in ((), PAPERS_PAIRS):
        sentence = (
            "This freeze has no pairs, so question 4 will be only exploratory. To test two "
            "families or models against each other, list them under `analysis.pairs` in "
            "params.yaml before you measure."
        )
        return [] if matched_pairs(predictors, settings) else [Notice("no_pairs", sentence)]
    notices, known = [], set(predictors[list(_NAMES)].to_numpy().flat)
    for first, second in settings.pairs:
        if unknown := [name for name in (first, second) if name not in known]:
            raise OpjouleError(
                f"analysis.pairs in params.yaml names {unknown[0]}, which is no family or model "
                f"of this study. Its families are {', '.join(predictors['family'].unique())}."
            )
        if not matched_pairs(predictors, settings.model_copy(update={"pairs": ((first, second),)})):
            closest = _combinations(predictors, first, second)["mac_difference"].min()
            why = (
                "they have no two INT8 models of one task"
                if pd.isna(closest)
                else f"their closest models differ by {closest:.0%} in MACs, which is over "
                "`pair_mac_difference`. Raise that, or name two models, before you measure"
            )
            sentence = f"This freeze has no pair of {first} and {second}: {why}."
            notices.append(Notice("no_pairs", sentence, first=first, second=second))
    return notices


def screen(predictors: pd.DataFrame, settings: AnalysisSettings) -> pd.DataFrame:
    """The wider set of combinations. Models recur across its rows, so it is never tested."""
    if not settings.pairs:
        return pd.DataFrame()
    rows = pd.concat(_combinations(predictors, *declared) for declared in settings.pairs)
    close = rows[rows["mac_difference"] < settings.screen_mac_difference]
    return close.drop_duplicates(MEMBERS, ignore_index=True)


def with_increases(members: pd.DataFrame, int8: pd.DataFrame) -> pd.DataFrame:
    """Pairs with their models' counts. `<count>_increase` is the second over the first, less 1."""
    counts = int8.set_index("model")[list(COMPARED)]
    for member in MEMBERS:
        members = members.join(counts.add_suffix(f"_{member}"), on=member, how="inner")
    first, second = (members[f"macs_{member}"] for member in MEMBERS)
    return members.assign(
        mac_difference=mac_difference(first, second),
        **{
            f"{name}_increase": members[f"{name}_depthwise"] / members[f"{name}_standard"] - 1
            for name in COMPARED
        },
    )


def _combinations(predictors: pd.DataFrame, first: str, second: str) -> pd.DataFrame:
    """Every two INT8 models of one task that go by those names, the closest in MACs first."""
    int8 = predictors[predictors["precision"] == "int8"]
    if "replicate_of" in int8:  # a copy from another training seed is no further model
        int8 = int8[int8["replicate_of"].isna()]

    def named(name: str, member: str) -> pd.DataFrame:
        column = next((each for each in _NAMES if (int8[each] == name).any()), "model")
        return int8.loc[int8[column] == name, ["task", "model"]].rename(columns={"model": member})

    joined = named(first, "standard").merge(named(second, "depthwise"), on="task")
    rows = with_increases(joined[joined["standard"] != joined["depthwise"]], int8)
    return rows.sort_values(["task", "mac_difference", *MEMBERS], ignore_index=True)
