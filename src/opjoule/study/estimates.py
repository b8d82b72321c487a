"""The stage that prices every artifact on the `boards` of params.yaml."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule.analysis.estimates import LAYERS, MODELS, OUTCOMES, PAIRS, PARTS, with_trials
from opjoule.analysis.from_campaigns import gather
from opjoule.common.errors import OpjouleError
from opjoule.common.files import write_json
from opjoule.common.tables import read_own_table, write_table
from opjoule.costs.model import CostModel
from opjoule.costs.prediction import LATENCY, OVERHEAD, NoEstimate, Prediction, ratio
from opjoule.costs.saved import shipped_board
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import LoadedModel, load_model
from opjoule.graph.steps import Step
from opjoule.records.freeze import Pair, open_freeze
from opjoule.runtimes.cycles import count_cycles
from opjoule.runtimes.fits import check_fit
from opjoule.runtimes.layers import layers_of
from opjoule.study.campaigns import campaigns_in
from opjoule.study.layout import Study
from opjoule.study.params import Params
from opjoule.study.quality import QUALITY

logger = logging.getLogger(__name__)

PLOT, METRICS = "estimates/scores.csv", "estimates/metrics.json"
_MODEL_COLUMNS = (
    *("model", "precision", "board", "basis", "latency_s", "gross_energy_j", "ram_bytes", "fits"),
    *(f"estimated_{outcome}{end}" for outcome in OUTCOMES for end in ("", "_low", "_high")),
    *("family", "task", "macs", "metric", "score", "standin", "sha256", "warnings", "rests_on"),
)
_LAYER_COLUMNS = (
    *("board", "model", "step", "operator", "output_shape", "channels", "part", "kernel_path"),
    *("macs", "latency_s", "stall_s"),
)
_PAIR_COLUMNS = (
    *("board", "task", "standard", "depthwise", "primary", "outcome", "basis", "mac_ratio"),
    *("ratio", "ratio_low", "ratio_high", "extrapolated"),
)
_PLOT_COLUMNS = ("condition", "model", "family", "score", "cost")
Row = dict[str, Any]


def cost_models(params: Params) -> list[CostModel]:
    """Those of the study's boards, each once, without what others measured of single files."""
    try:
        models = [shipped_board(name).configured() for name in params.boards]
        for model in models:
            model.require_costs()
    except OpjouleError as error:
        raise OpjouleError(
            f"`boards` in params.yaml takes named boards that have estimates. {error}"
        ) from error
    return list({model.board.name: replace(model, measurements=()) for model in models}.values())


def estimate_corpus(study: Study, params: Params) -> None:
    boards, freeze = cost_models(params), open_freeze(study.freeze)
    pairs, scores = freeze.manifest.pairs, _scores(study)
    paired = {name for pair in pairs for name in (pair.standard, pair.depthwise)}
    rows, layers, predictions, macs = [], [], {}, {}
    for artifact in freeze.manifest.artifacts:
        model = load_model(ModelFile.of(freeze.folder / artifact.file))
        macs[artifact.model] = model.profile.totals["macs"]
        described = artifact.model_dump() | scores.get((artifact.model, artifact.precision), {})
        described |= {"macs": macs[artifact.model], "sha256": freeze.manifest.sha256[artifact.file]}
        for costs in boards:
            row, prediction = _priced(model, costs)
            rows.append(described | row)
            if prediction and artifact.precision == "int8" and artifact.model in paired:
                predictions[costs.board.name, artifact.model] = prediction
                where = {"board": costs.board.name, "model": artifact.model}
                layers += [where | layer for layer in _layers(model, costs, prediction)]
    ratios = [
        row | {"mac_ratio": macs[pair.depthwise] / macs[pair.standard]}
        for costs in boards
        for pair in pairs
        for row in _ratios(pair, costs.board.name, predictions)
    ]
    table = pd.DataFrame(rows, columns=_MODEL_COLUMNS).astype(dict.fromkeys(OUTCOMES, float))
    names = [costs.board.name for costs in boards]
    shared = campaigns_in([study.shared_campaigns])
    if campaigns := [each for each in shared if each.manifest.rig in names]:
        table = with_trials(table, gather(campaigns, freeze, simulated=False))
    choices = _choices(table)
    _write(table, _MODEL_COLUMNS, study.reports / MODELS)
    _write(layers, _LAYER_COLUMNS, study.reports / LAYERS)
    _write(ratios, _PAIR_COLUMNS, study.reports / PAIRS)
    _write(choices.dropna(subset="cost"), _PLOT_COLUMNS, study.reports / PLOT)
    write_json(study.reports / METRICS, _metrics(choices))
    logger.info(f"{len(table)} estimates, on {', '.join(names) or 'no board'}")


def _scores(study: Study) -> dict[tuple[str, str], Row]:
    """Each file's test score, by model and precision."""
    quality = read_own_table(study.reports / QUALITY)
    return {
        (row["model"], row["stage"]): {"metric": row["metric"], "score": row["value"]}
        for row in quality[quality["primary"]].to_dict("records")
    }


def _priced(model: LoadedModel, costs: CostModel) -> tuple[Row, Prediction | None]:
    """A model with work that has no price gets no figure, since it would seem the cheapest."""
    fit = check_fit(model, costs.board.device)
    row: Row = {"board": costs.board.name, "ram_bytes": fit.ram_bytes, "fits": fit.fits}
    try:
        prediction = costs.predict(model)
    except NoEstimate as error:
        return row | {"warnings": " ".join([*fit.reasons, str(error)])}, None
    row["warnings"] = "; ".join(each.rstrip(".") for each in (*fit.reasons, *prediction.warnings))
    if prediction.incomplete:
        return row, None
    rests_on = costs.basis_line(prediction, model.profile.precision)
    row |= {"basis": prediction.basis, "rests_on": rests_on}
    for outcome in prediction.estimates.keys() & set(OUTCOMES):
        estimate, name = prediction.estimates[outcome], f"estimated_{outcome}"
        row[outcome] = row[name] = estimate.value
        if estimate.interval:
            row[f"{name}_low"], row[f"{name}_high"] = estimate.interval
    return row, prediction


def _layers(model: LoadedModel, costs: CostModel, prediction: Prediction) -> Iterator[Row]:
    """Only where cycles are counted: a fit's split among layers is no evidence of a cause."""
    if not costs.kernel_costs:
        return
    latency, steps = prediction.estimates[LATENCY], model.profile.steps
    counted = count_cycles(layers_of(model), costs.board.processor).layers
    first = next((step for step in steps if step.macs), None)
    for step, cycles, latency_s in zip(steps, counted, latency.by_step, strict=True):
        yield step._asdict() | {
            "part": PARTS[0] if step is first else _part(step),
            "kernel_path": cycles.kernel_path,
            "latency_s": latency_s,
            "stall_s": latency_s * cycles.stall_cycles / (cycles.cycles or 1),
        }
    rest_s = latency.value - sum(latency.by_step)
    yield {"operator": OVERHEAD, "part": PARTS[-1], "macs": 0, "latency_s": rest_s, "stall_s": 0}


def _part(step: Step) -> str:
    _, depthwise, pointwise, convolution, dense, rest = PARTS
    if not step.macs:
        return rest
    if step.operator == "DEPTHWISE_CONV_2D":
        return depthwise
    if "CONV" in step.operator:
        return pointwise if step.taps == 1 else convolution
    return dense


def _ratios(pair: Pair, board: str, predictions: dict[Any, Prediction]) -> Iterator[Row]:
    base, other = (predictions.get((board, name)) for name in (pair.standard, pair.depthwise))
    for outcome in OUTCOMES:
        if base and other and outcome in base.estimates:
            value, interval, _ = ratio(other, base, outcome)
            row = pair.model_dump() | {"board": board, "outcome": outcome, "basis": other.basis}
            row |= {"ratio": value, "extrapolated": base.extrapolated or other.extrapolated}
            yield row | dict(zip(("ratio_low", "ratio_high"), interval or (), strict=False))


def _write(rows: Any, columns: Sequence[str], path: Path) -> None:
    """To more digits than an estimate has, and few enough to be the same on every processor."""
    table = pd.DataFrame(rows, columns=columns)
    for name in table.select_dtypes(float):
        table[name] = table[name].map("{:.6g}".format).astype(float)
    write_table(table.convert_dtypes(), path)


def _choices(table: pd.DataFrame) -> pd.DataFrame:
    """Each model's INT8 file, or else its first, with its `cost` in `unit` where it can run."""
    files = table.sort_values("precision", key=lambda name: name != "int8", kind="stable")
    files = files.drop_duplicates(["board", "model"]).sort_index()
    rows = []
    for row in files.to_dict("records"):
        metered = pd.notna(row["gross_energy_j"])
        kind = "measured" if row["basis"] == "measured" else "estimated"
        unit = f"{row['board']}_{kind}_{'energy_uj' if metered else 'latency_us'}"
        cost = 1e6 * row["gross_energy_j" if metered else "latency_s"]
        panel = f"{row['task']}{' (stand-in)' * row['standin']}, {unit}"
        rows.append(
            row | {"unit": unit, "condition": panel, "cost": None if row["fits"] is False else cost}
        )
    return pd.DataFrame(rows, columns=[*_MODEL_COLUMNS, "unit", "condition", "cost"])


def _metrics(choices: pd.DataFrame) -> dict[str, Row]:
    """Each family's best model: the highest score, and of those the fewest MACs.

    By family, so that a variant with other widths has the same columns to compare.
    """
    metrics = {}
    for family, own in choices.groupby("family", sort=False):
        best = own.sort_values(["score", "macs"], ascending=[False, True]).iloc[0]
        score_name = f"standin_{best['metric']}" if best["standin"] else best["metric"]
        metrics[str(family)] = {"model": best["model"], score_name: round(best["score"], 4)} | {
            row["unit"]: float(f"{row['cost']:.4g}")
            for row in own[own["model"] == best["model"]].dropna(subset="cost").to_dict("records")
        }
    return metrics
