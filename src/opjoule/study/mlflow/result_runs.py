"""A run for each trial, and one for each model's result on a rig. Simulated ones stand apart."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opjoule.analysis.evidence import AIDS, DESCRIPTION, PREDICTORS, UNIT, Evidence
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.sources import by_rig
from opjoule.records.campaign import SHAM, Campaign
from opjoule.records.freeze import Freeze, artifact_name
from opjoule.study.mlflow.experiments import marked
from opjoule.study.mlflow.model_runs import artifact_link
from opjoule.study.mlflow.report_runs import Report
from opjoule.study.mlflow.run import Run, commit_tags, milliseconds, numbers, texts

# Register fields that say how a trial was run. Its other numbers are metrics, and its text is tags.
_PARAMS = ("repetition", "order", "threads", "inference_core", "logger_core")
_OF_THE_FILE = ("model", "precision", "task", "role", "standin", "sha256", *PREDICTORS)
# In millionths, since the UI would round a small model's seconds and joules to zero.
_CHARTED = {"latency_s": "latency_us", "energy_j": "energy_uj", "gross_energy_j": "gross_energy_uj"}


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
    sources, files, outcomes = by_rig(evidence.sources), _files(evidence), _outcomes(evidence)
    for row in evidence.models.to_dict("records"):
        rig, precision, model = unit = tuple(row[name] for name in UNIT)
        if row["role"] in AIDS or unit not in outcomes:
            continue
        manifest, subject = sources[rig][-1].campaign.manifest, artifact_name(model, precision)
        tags = {name: row[name] for name in (*UNIT, *DESCRIPTION)} | files.get(subject, {})
        tags |= {
            "simulated": simulated,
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


def _files(evidence: Evidence) -> dict[str, dict[str, Any]]:
    """The file that each name stands for: the freeze's, or else the latest campaign's."""
    files = {
        artifact_name(row["model"], row["precision"]): {k: row[k] for k in ("sha256", "standin")}
        for source in evidence.sources
        for row in source.campaign.models.to_dict("records")
    }
    if freeze := evidence.freeze:
        for each in freeze.manifest.artifacts:
            files[each.name] = {
                "sha256": freeze.manifest.sha256[each.file],
                "standin": each.standin,
            }
    return files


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
