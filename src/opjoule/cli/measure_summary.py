"""What `measure` prints when a campaign is finished."""

import math
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from opjoule.analysis.measured import Measured
from opjoule.analysis.ranking import CONFIDENCE, Ranking, rank
from opjoule.cli.profile import layer_names
from opjoule.common.progress import say
from opjoule.common.text import aligned, paragraph, printable
from opjoule.common.units import OUTCOME_NAMES, OUTCOME_UNITS, si_text
from opjoule.records.campaign import NEVER_LOADED, Campaign
from opjoule.records.freeze import artifact_name
from opjoule.study.campaigns import unshared_campaigns
from opjoule.study.layout import Study

_NOISY_SPREAD = 0.1
_ROUGH_SUM = 0.25
_MOST_ROWS = 50
_MOST_LINES = 20  # of pairs, or of models that were not measured


def print_summary(campaign: Campaign, results: Sequence[Measured]) -> None:
    print("\n".join(_overview(campaign) + _calibration(results) + _gaps(campaign, results)))
    models = Counter(each.model for each in results)
    labels = {
        name: name if models[each.model] > 1 else each.model
        for each in results
        for name in [artifact_name(each.model, each.precision)]
    }
    labelled = dict(zip(labels.values(), results, strict=True))
    own = {label: each for label, each in labelled.items() if each.role == "user" and each.trials}
    if own:
        valid = campaign.trials[campaign.trials["status"] == "ok"]
        valid = valid.assign(model=(valid["model"] + "." + valid["precision"]).map(labels))
        for outcome in ["latency_s", "energy_j"] if campaign.manifest.metered else ["latency_s"]:
            ranking = rank(valid[valid["model"].isin(own)], outcome)
            print("\n" + _ranking_table(ranking, outcome, own))
            print("".join(f"{line}\n" for line in _verdicts(ranking)), end="")
    for label, each in labelled.items():
        if each.layers:
            print("\n" + _layers_text(label, each))
    folder = shlex.quote(str(campaign.folder))
    measured = {each.role for each in results if each.trials}
    if measured == {"calibration"}:
        print(f"Next: opjoule predict MODEL.tflite --from {folder}")
    elif measured and not own and not campaign.manifest.extends:  # a part is no study by itself
        print(f"Next: opjoule analyze {folder} --out report")


def remind_of_unshared() -> None:
    """Only a freeze's campaigns can be shared."""
    study = Study.find()
    unshared = unshared_campaigns(study) if study else []
    if folders := [str(each.folder) for each in unshared if each.manifest.freeze_id]:
        count = f"{len(folders)} campaigns are" if len(folders) > 1 else "A campaign is"
        say(
            f"{count} only in measurements/local, and not yet part of the study. To add one: "
            f"opjoule share {shlex.quote(folders[-1])}"
        )


def _overview(campaign: Campaign) -> list[str]:
    manifest, trials = campaign.manifest, campaign.trials
    valid = trials["status"] == "ok"
    reasons = Counter(trials.loc[~valid, "reason"])
    invalid = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    lines = [
        f"Campaign: {campaign.folder}",
        f"Valid trials on {manifest.rig}: {valid.sum():,}"
        + (f"; invalid: {invalid}." if invalid else ".")
        + (" Simulated: these numbers are no measurement." if manifest.simulated else ""),
    ]
    if manifest.metered:
        boundary = paragraph(f"Boundary: {manifest.boundary}.", "  ")
        return [*lines, boundary, _detection(campaign)]
    lines.append("This rig has no meter, so it gives latency and no energy.")
    if manifest.latency_method == "steady":
        lines.append("Steady latency is that of an undisturbed run; the mean includes other work.")
    if restless := int((trials.loc[valid, "quiet_bursts"] == 0).sum()):
        lines.append(f"Trials that found no quiet moment, and so read high: {restless:,}.")
    return lines


def _calibration(results: Sequence[Measured]) -> list[str]:
    graphs = [each for each in results if each.role == "calibration" and each.trials]
    if not graphs:
        return []
    text = (
        f"{sum(each.trials for each in graphs):,} of the trials are of {len(graphs)} calibration "
        "graphs: small untrained networks from which `opjoule predict` learns this rig's costs."
    )
    beside_models = any(each.role != "calibration" for each in results)
    return [paragraph(text + " --no-calibration leaves them out." * beside_models, "  ")]


def _detection(campaign: Campaign) -> str:
    if (limit_w := campaign.detection_limit_w) is None:
        return "Detection limit: unknown, as no sham trial was valid."
    below = int(campaign.trials["below_detection"].sum())
    limit = si_text(limit_w, "W")
    valid = campaign.shams["status"] == "ok"
    shams = "" if valid.all() else f" Invalid ones, left out: {(~valid).sum():,}."
    return (
        f"Detection limit: {limit} of net power. Trials at or below it: {below:,}.\n"
        f"Sham trials, which run nothing and set that limit: {valid.sum():,}.{shams}"
    )


def _gaps(campaign: Campaign, results: Sequence[Measured]) -> list[str]:
    lines = [
        f"Not measured: {row['model']} {row['precision']} ({row['reason']}). {row['detail']}"
        for row in campaign.suitability.to_dict("records")
        if not row["deployed"]
    ]
    lines += [
        f"No valid trial: {each.model} {each.precision}. trials.csv gives the reasons."
        for each in results
        if not each.trials and each.reason in (None, NEVER_LOADED)
    ]
    if (more := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"... and {more:,} more, which suitability.csv and trials.csv list."]
    return [printable(line) for line in lines]


def _ranking_table(ranking: Ranking, outcome: str, results: dict[str, Measured]) -> str:
    """Beside the outcome stands its companion: gross energy, or the mean of a steady latency."""
    first = next(iter(results.values()))
    title, beside = OUTCOME_NAMES[outcome], {}
    if outcome == "energy_j":
        beside = {"gross energy": "gross_energy_j"}
    elif first.latency_method == "steady":
        title, beside = f"steady {title}", {"mean": "mean_latency_s"}
    title, unit = "simulated " * first.simulated + title, OUTCOME_UNITS[outcome]
    rows = [["model", "trials", title, *beside, "spread", "ratio", f"{CONFIDENCE:.0%} interval"]]
    for entry in ranking.entries[:_MOST_ROWS]:
        interval = entry.ratio_interval
        rows.append(
            [
                entry.model,
                str(entry.trials),
                si_text(entry.value, unit),
                *(_amount(getattr(results[entry.model], key), unit) for key in beside.values()),
                "" if entry.spread is None else f"{entry.spread:.1%}",
                "" if entry.ratio is None else _figure(entry.ratio),
                "" if interval is None else " to ".join(map(_figure, interval)),
            ]
        )
    more = len(ranking.entries) - _MOST_ROWS
    return aligned(rows) + f"\n... and {more:,} dearer models, which --json lists." * (more > 0)


def _verdicts(ranking: Ranking) -> list[str]:
    lines = []
    if any((entry.spread or 0) > _NOISY_SPREAD for entry in ranking.entries):
        lines.append(
            f"This rig was noisy, with spreads over {_NOISY_SPREAD:.0%}. Close other programs, or "
            "raise --repetitions."
        )
    if undetected := ranking.undetected:
        names = (
            ", ".join(undetected) if len(undetected) <= _MOST_LINES else f"{len(undetected)} models"
        )
        lines.append(f"Below the detection limit, so not compared: {names}.")
    if len(ranking.within_noise) > 2 * _MOST_LINES:
        lines.append(f"Within the noise: {len(ranking.within_noise):,} pairs, too many to list.")
    elif ranking.within_noise:
        lines.append("Within the noise:")
        for model, pairs in groupby(ranking.within_noise, itemgetter(0)):
            lines.append(f"  {model} against {', '.join(other for _, other in pairs)}")
    if ranking.untested:
        lines.append(
            f"Pairs with too few trials to tell a difference from noise: {ranking.untested}. "
            "That takes 2 repetitions or more."
        )
    if ranking.different:
        others = "other " if ranking.within_noise or ranking.untested else ""
        lines.append(f"Every {others}difference exceeds the noise.")
    return lines


def _layers_text(label: str, model: Measured) -> str:
    layers, metered = model.layers or [], model.layers_energy_j is not None
    outcomes = ["latency_s", "energy_j"] if metered else ["latency_s"]
    costs = [getattr(layer, outcomes[-1]) for layer in layers]
    total = sum(filter(None, costs))
    titles, mark = [OUTCOME_NAMES[outcome] for outcome in outcomes], "simulated " * model.simulated
    rows = [["step", "name", "operator", "alone", *titles, "share", "of MACs"]]
    names = layer_names([layer.name or "" for layer in layers])
    for layer, name, cost in zip(layers, names, costs, strict=True):
        rows.append(
            [
                *(str(layer.step), name, printable(layer.operator)),
                _amount(layer.alone_latency_s, "s") or "not measured",
                *(_amount(getattr(layer, key), OUTCOME_UNITS[key]) for key in outcomes),
                "" if cost is None or not total else f"{cost / total:.1%}",
                f"{layer.macs / model.macs:.1%}" if model.macs else "",
            ]
        )
    lines = [
        f"The {mark}layers of {label}, less the overhead of being called alone:",
        aligned(rows, 3),
    ]
    for outcome, title in zip(outcomes, titles, strict=True):
        parts, whole = getattr(model, f"layers_{outcome}"), getattr(model, outcome)
        if parts is not None and whole:
            unit = OUTCOME_UNITS[outcome]
            lines.append(
                f"In {mark}{title}, the layers and one call sum to {si_text(parts, unit)}, and "
                f"the whole model takes {si_text(whole, unit)} ({parts / whole - 1:+.1%})."
            )
    whole_s, parts_s = model.latency_s, model.layers_latency_s
    if whole_s and parts_s and abs(parts_s / whole_s - 1) > _ROUGH_SUM:
        lines.append("The sum is far from the whole, so take these shares as a rough guide.")
    if unmeasured := costs.count(None):
        lines.append(f"The sum lacks the layers that were not measured: {unmeasured}.")
    if free := [str(layer.step) for layer, cost in zip(layers, costs, strict=True) if cost == 0]:
        lines.append(f"Steps too small to tell from an empty call, shown as 0: {', '.join(free)}.")
    if faint := [str(layer.step) for layer in layers if layer.below_detection]:
        lines.append(f"Steps whose energy is below the detection limit: {', '.join(faint)}.")
    return "\n".join(lines)


def _amount(value: float | None, unit: str) -> str:
    return "" if value is None else si_text(value, unit)


def _figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(digits, 0)}f}"
