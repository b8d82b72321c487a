"""Runs for what was measured: trials, results, reports and their fits, and published energy."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from opjoule.analysis.evidence import AIDS, DESCRIPTION, PREDICTORS, UNIT, Evidence, by_rig
from opjoule.analysis.from_campaigns import gather
from opjoule.common.files import read_json, sha256_file
from opjoule.records.campaign import SHAM, Campaign
from opjoule.records.freeze import Freeze, artifact_name
from opjoule.study.mlflow.model_runs import artifact_link
from opjoule.study.mlflow.runs import (
    PUBLISHED,
    Run,
    commit_tags,
    marked,
    milliseconds,
    numbers,
    texts,
)

# Register fields that say how a trial was run. Its other numbers are metrics, and its text is tags.
_PARAMS = ("repetition", "order", "threads", "inference_core", "logger_core")
_OF_THE_FILE = ("model", "precision", "task", "role", "standin", "sha256", *PREDICTORS)
# In millionths, since the UI would round a small model's seconds and joules to zero.
_CHARTED = {"latency_s": "latency_us", "energy_j": "energy_uj", "gross_energy_j": "gross_energy_uj"}
# All that the page links to. Inside MLflow it shows each link as a path among these.
_REPORT_FILES = (
    "report.html",
    "analysis.json",
    "figures/[!.]*",
    "tables/[!.]*",
    "published/report.html",
)
_CONDITION = ("rig", "precision", "outcome")
_PROVENANCE = ("measured_by", "board", "runtime", "runtime_version", "round", "boundary", "credit")


@dataclass(frozen=True)
class Report:
    folder: Path
    key: str
    analysis: dict[str, Any]

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / "analysis.json"
        return cls(folder, sha256_file(path)[:16], read_json(path)) if path.exists() else None

    @property
    def simulated(self) -> bool:
        return bool(self.analysis["simulated"])

    @property
    def link(self) -> dict[str, tuple[str, str]]:
        return {"report": (marked("reports", self.simulated), self.key)}


def trial_runs(campaign: Campaign, report: Report | None = None) -> Iterator[Run]:
    files = campaign.models[[name for name in _OF_THE_FILE if name in campaign.models]]
    reported = report.link if report and campaign.id in report.analysis["campaigns"] else {}
    for row in campaign.trials.merge(files, on=["model", "precision"]).to_dict("records"):
        kind = "calibration trials" if row["role"] in AIDS else "trials"
        run = _trial_run(campaign, kind, artifact_name(row["model"], row["precision"]), row)
        yield replace(run, links=_file_link(run.tags) | reported)
    for row in campaign.shams.to_dict("records"):
        yield replace(_trial_run(campaign, "trials", SHAM, row | {"role": SHAM}), links=reported)


def _file_link(tags: dict[str, str]) -> dict[str, tuple[str, str]]:
    return {"artifact": artifact_link(tags["model"], tags["precision"], tags.get("sha256", ""))}


def _trial_run(campaign: Campaign, experiment: str, subject: str, row: dict[Any, Any]) -> Run:
    manifest = campaign.manifest
    params = {name: row.pop(name) for name in _PARAMS if name in row}
    metrics = numbers(row)
    tags = {name: value for name, value in row.items() if name not in metrics} | {
        "campaign": campaign.id,
        "freeze": manifest.freeze_id,
        "machine": manifest.machine,
        "boundary": manifest.boundary,
        "latency_method": manifest.latency_method,
    }
    return Run(
        experiment=marked(experiment, manifest.simulated),
        key=f"{campaign.id}/{params['repetition']}/{params['order']}/{subject}",
        name=marked(f"{subject} on {manifest.rig} #{params['repetition']}", manifest.simulated),
        tags=texts(tags) | commit_tags(manifest.git_commit, "measuring"),
        params=texts(params),
        metrics=metrics,
        status="FINISHED" if row["status"] == "ok" else "FAILED",
        start_ms=milliseconds(row["started_utc"]),
        duration_s=metrics.get("active_s", 0),
    )


def result_runs(
    campaigns: Sequence[Campaign], freeze: Freeze | None, simulated: bool, report: Report | None
) -> Iterator[Run]:
    """The campaigns are pooled and their trials reduced by the analysis, as for the report."""
    if not any(campaign.manifest.simulated == simulated for campaign in campaigns):
        return
    evidence = gather(campaigns, freeze, simulated)
    sources, outcomes = by_rig(evidence.sources), _outcomes(evidence)
    for row in evidence.models.to_dict("records"):
        rig, precision, model = unit = tuple(row[name] for name in UNIT)
        if row["role"] in AIDS or unit not in outcomes:
            continue
        manifest, subject = sources[rig][-1].campaign.manifest, artifact_name(model, precision)
        tags = {name: row[name] for name in (*UNIT, *DESCRIPTION, "sha256")}
        tags |= {
            "simulated": simulated,
            "standin": manifest.standin,
            "freeze": freeze and freeze.id,
            "boundary": manifest.boundary,
            "latency_method": manifest.latency_method,
        }
        links = _file_link(texts(tags))
        if report and all(each.name in report.analysis["campaigns"] for each in sources[rig]):
            tags, links = tags | {"report": report.key}, links | report.link
        yield Run(
            marked("results", simulated),
            f"{rig}/{links['artifact'][1]}",
            marked(f"{subject} on {rig}", simulated),
            texts(tags),
            metrics=numbers(row) | numbers(outcomes[unit]),
            links=links,
        )


def _outcomes(evidence: Evidence) -> dict[tuple[Any, ...], dict[str, float]]:
    metrics: dict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
    if evidence.trials.empty:
        return metrics
    for outcome, charted in _CHARTED.items():
        for row in evidence.values(outcome).to_dict("records"):
            own = metrics[tuple(row[name] for name in UNIT)]
            own[charted] = float(f"{1e6 * math.exp(row['log_value']):.7g}")
            own[f"{outcome[:-2]}_spread_percent"] = round(100 * row["log_sd"], 3)
            own.setdefault("trials", row["trials"])
            if outcome == "energy_j":
                own["trials_below_detection"] = row["below_detection"]
    return metrics


def report_runs(report: Report) -> Iterator[Run]:
    yield _page_run(report)
    for condition in report.analysis["conditions"]:
        tags = {name: condition[name] for name in _CONDITION}
        primary = condition["primary"]
        yield from _fit_runs(report, condition, tags | {"fit": "plain", "lead": not primary})
        if primary:
            yield from _fit_runs(report, primary, tags | {"fit": "primary", "lead": True})


def _page_run(report: Report) -> Run:
    """The headline figures as metrics, with the page, its figures and its tables."""
    folder = report.folder
    files = [path for pattern in _REPORT_FILES for path in folder.glob(pattern)]
    tags = {"report": report.key, "freeze": report.analysis["freeze_id"]}
    return Run(
        *report.link["report"],
        marked("report", report.simulated),
        texts(tags | {"simulated": report.simulated}),
        metrics=numbers(read_json(folder / "metrics.json")),
        files={p.relative_to(folder).as_posix(): p for p in sorted(files) if p.is_file()},
    )


def _fit_runs(report: Report, fits: dict[str, Any], tags: dict[str, Any]) -> Iterator[Run]:
    """Predictors of several terms have no one slope, and only their held-out error is logged."""
    for predictor in fits["predictors"] | fits["held_out"]:
        figures = fits["predictors"].get(predictor, {})
        low, high = figures.get("slope_ci") or (None, None)
        metrics = figures | {"slope_low": low, "slope_high": high}
        if held_out := fits["held_out"].get(predictor):
            metrics |= {"held_out_error": held_out["error"], "n_models": held_out["n_models"]}
        name = (
            f"{tags['outcome']} ~ {predictor}, {tags['precision']} on {tags['rig']}, {tags['fit']}"
        )
        own = {"predictor": predictor, "status": figures.get("status", "ok")}
        yield Run(
            marked("fits", report.simulated),
            f"{report.key}/{name}",
            marked(name, report.simulated),
            texts(tags | own | {"report": report.key, "simulated": report.simulated}),
            params=texts({size: fits[size] for size in ("n_models", "n_families")}),
            metrics=numbers(metrics),
            links=report.link,
        )


def published_runs(report: Report) -> Iterator[Run]:
    """The report, each rig's outcome at each precision, and each rig of MLPerf Tiny."""
    analysis = report.analysis
    shared = {"source": "published", "report": report.key, "credit": analysis["credit"]}

    def run(name: str, tags: dict[str, Any], metrics: dict[str, Any]) -> Run:
        own = texts(shared | tags)
        note = f"{own['credit']} It is {own['boundary']}. {analysis['notice']}"
        return Run(PUBLISHED, f"{report.key}/{name}", name, own, {}, numbers(metrics), note=note)

    yield replace(
        _page_run(report),
        experiment=PUBLISHED,
        name="report on published energy",
        tags=shared,
        note=f"{analysis['credit']} {analysis['notice']}",
    )
    rigs = {rig["rig"]: rig for rig in analysis["rigs"]}
    for condition in analysis["conditions"]:
        tags = {name: condition[name] for name in _CONDITION}
        tags |= {name: rigs[condition["rig"]].get(name) for name in _PROVENANCE}
        errors = {f"{name}_error": own["error"] for name, own in condition["held_out"].items()}
        sizes = {
            "slope": condition["predictors"]["macs"]["slope"],
            "n_models": condition["n_models"],
        }
        yield run("{outcome} of {precision} on {rig}".format(**tags), tags, sizes | errors)
    chips = analysis["microcontrollers"]
    for rig in chips["rigs"]:
        tags = {name: rig[name] for name in ("rig", "accelerator", *_PROVENANCE) if name in rig}
        unstated = {"board": rig["system"], "runtime": "not stated"}
        per_mac = {
            f"{model}.energy_per_mac_pj": 1e12 * energy_j
            for model, energy_j in numbers(rig["energy_per_mac_j"]).items()
        }
        yield run(
            rig["rig"], unstated | texts(tags) | {"boundary": chips["boundary"]}, rig | per_mac
        )
