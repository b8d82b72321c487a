"""A run for each report and each of its fits, and runs for the energy that others measured."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from opjoule.common.files import read_json, sha256_file
from opjoule.study.mlflow.experiments import PUBLISHED, marked
from opjoule.study.mlflow.run import Run, numbers, texts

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
    files = [folder / "report.html", folder / "analysis.json"]
    files += [*folder.glob("figures/[!.]*"), *folder.glob("tables/[!.]*")]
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
    """The report, each Linux rig at each precision, and each microcontroller."""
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
        yield run(f"{condition['precision']} on {condition['rig']}", tags, sizes | errors)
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
