"""What is known of a study's models before any is measured, beside the paper's own figures."""

from dataclasses import dataclass
from typing import get_args

import pandas as pd

from opjoule.analysis.evidence import Evidence
from opjoule.analysis.pairs import MEMBERS, screen, with_increases
from opjoule.analysis.questions.q4_pairs import PairRatio, Standing
from opjoule.analysis.settings import AnalysisSettings
from opjoule.analysis.statistics import pearson, spearman
from opjoule.records.freeze import Pair

# All that the paper fixes of its corpus: its size, and the widths of its four matched families.
_PAPERS_MODELS, _PAPERS_FAMILIES = 43, 13
_PAPERS_WIDTHS = {
    "std_conv": range(16, 41, 4),
    "dw_conv": range(32, 81, 8),
    "kws_std_conv": range(20, 33, 4),
    "kws_dw_conv": range(40, 65, 8),
}

# The paper's own thresholds, whatever this study has frozen.
_THEIRS = AnalysisSettings(pair_mac_difference=0.10, screen_mac_difference=0.50)
_CLOSEST: dict[str, tuple[str | float, ...]] = {
    "cifar10": ("CIFAR-10", "std_conv_32 / dw_conv_64", 1.074, 288.9, 178.4),
    "speech_commands": ("Speech Commands", "kws_std_conv_32 / kws_dw_conv_64", 0.203, 297.5, 120.2),
}
_OUR_DESIGN = "depends on the nine groups that the paper does not specify"

Value = str | float | None


@dataclass(frozen=True)
class PaperFigure:
    """A figure that Akojede and Hamzat published, and the same from our graphs."""

    figure: str
    paper: Value
    ours: Value  # to the paper's digits; None where this corpus cannot give it
    note: str = ""


@dataclass(frozen=True)
class Corpus:
    int8: pd.DataFrame  # a row per INT8 artifact
    pairs: pd.DataFrame  # with their counts, and the `standing` of each
    screen: pd.DataFrame
    paper: list[PaperFigure]  # empty for any corpus but the paper's


def describe_corpus(
    evidence: Evidence, ratios: list[PairRatio], validation: pd.DataFrame | None
) -> Corpus | None:
    corpus = evidence.corpus
    if corpus.empty:
        return None
    int8 = corpus[corpus["precision"] == "int8"]
    pairs = pd.DataFrame(
        [(p.task, p.standard, p.depthwise, _standing(p, ratios)) for p in evidence.pairs],
        columns=["task", *MEMBERS, "standing"],
    )
    return Corpus(
        int8=int8,
        pairs=with_increases(pairs, int8).reset_index(drop=True),
        screen=screen(corpus, evidence.settings),
        paper=_beside_paper(corpus, validation) if _is_the_papers(corpus) else [],
    )


def _standing(pair: Pair, ratios: list[PairRatio]) -> Standing:
    """A pair's standing in the campaign that gives it the least, or in the freeze if none ran."""
    members = pair.standard, pair.depthwise
    own = [each.standing for each in ratios if (each.standard, each.depthwise) == members]
    frozen: Standing = "primary" if pair.primary else "prespecified"
    return max(own, key=get_args(Standing).index, default=frozen)


def _is_the_papers(corpus: pd.DataFrame) -> bool:
    matched = {f"{family}_{width}" for family, widths in _PAPERS_WIDTHS.items() for width in widths}
    size = corpus["model"].nunique(), corpus["family"].nunique()
    return size == (_PAPERS_MODELS, _PAPERS_FAMILIES) and matched <= set(corpus["model"])


def _beside_paper(corpus: pd.DataFrame, validation: pd.DataFrame | None) -> list[PaperFigure]:
    int8 = corpus[corpus["precision"] == "int8"]
    wide = screen(corpus, _THEIRS)
    increase = wide["byte_access_proxy_increase"]
    close = wide["mac_difference"] < _THEIRS.pair_mac_difference
    counts = int8[["activation_bytes", "byte_access_proxy"]].to_numpy(float).T
    against = "Activation bytes against proxy"

    def total(*columns: str) -> int | None:
        return None if validation is None else int(validation[list(columns)].sum().sum())

    return [
        PaperFigure("Models", 43, corpus["model"].nunique()),
        PaperFigure("Artifacts", 86, len(corpus)),
        PaperFigure("Validation invocations", 10_320, total("invocations")),
        PaperFigure("Validation faults", 0, total("failures", "nonfinite", "saturated")),
        *(row for task in _CLOSEST for row in _closest(wide[wide["task"] == task], task)),
        PaperFigure("Pairs with MACs within 10%", 9, int(close.sum())),
        PaperFigure("Combinations within 50%", 35, len(wide)),
        PaperFigure("Of those, depthwise proxy larger", 35, int((increase > 0).sum())),
        PaperFigure("Of those, proxy at least doubled", 32, int((increase >= 1).sum())),
        PaperFigure("Smallest proxy increase (%)", 63.3, _rounded(100 * increase.min(), 1)),
        PaperFigure(
            "Largest proxy increase (%)",
            271.0,
            _rounded(100 * increase.max(), 1),
            "we count the final output once, and not also as an intermediate",
        ),
        PaperFigure(f"{against}, Pearson", 0.504, _rounded(pearson(*counts), 3), _OUR_DESIGN),
        PaperFigure(f"{against}, Spearman", 0.546, _rounded(spearman(*counts), 3), _OUR_DESIGN),
    ]


def _closest(combinations: pd.DataFrame, task: str) -> list[PaperFigure]:
    title, *theirs = _CLOSEST[task]
    pair = combinations.reset_index(drop=True).reindex([0]).iloc[0]  # all missing if there is none
    ours = {
        "closest pair": f"{pair['standard']} / {pair['depthwise']}" if len(combinations) else None,
        "MAC difference (%)": _rounded(100 * pair["mac_difference"], 3),
        "activation bytes increase (%)": _rounded(100 * pair["activation_bytes_increase"], 1),
        "byte-access proxy increase (%)": _rounded(100 * pair["byte_access_proxy_increase"], 1),
    }
    figures = zip(ours.items(), theirs, strict=True)
    return [PaperFigure(f"{title}: {figure}", paper, own) for (figure, own), paper in figures]


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None or pd.isna(value) else round(float(value), digits)
