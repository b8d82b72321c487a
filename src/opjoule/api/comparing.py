"""`opjoule.compare`."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from opjoule.api.predicting import UNKNOWN_OUTCOMES, leading_outcome, prediction_record
from opjoule.api.results import AnyPath, Model, Result, several, source_of
from opjoule.api.sources import Basis, ScaleBy, Source, basis_of
from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file
from opjoule.common.text import distinct_names
from opjoule.common.units import si_text
from opjoule.costs.choice import Candidate, Duty, reversals, too_close, unbeaten
from opjoule.costs.hints import kernel_hints
from opjoule.costs.model import CostModel, Prediction
from opjoule.costs.room import room_for
from opjoule.graph.profile import Profile, profile_file

Accuracy = AnyPath | Mapping[str, float]
Row = dict[str, Any]
MAX_MODELS = 200  # every pair is compared, and nobody reads a longer table


class Entry(NamedTuple):
    content: Path | bytes
    profile: Profile


@dataclass(frozen=True)
class Comparison:
    costs: CostModel
    rows: list[Row]  # as in `compare --json`
    outcome: str | None  # that the choice rests on
    duty: Duty | None
    baseline: Row | None


def compare(
    models: Sequence[Model],
    *,
    board: str | None = None,
    source: Source | None = None,
    scale_by: ScaleBy = (),
    accuracy: Accuracy | None = None,
    rate_hz: float | None = None,
    sleep_w: float | None = None,
    battery_wh: float | None = None,
    baseline: Model | None = None,
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] = (),
) -> list[Result]:
    """A result for each model, in their order. `board` and `source` are as in `predict`.

    `accuracy` is a table, or maps file names to fractions. Models that are given as bytes are
    called "model 1", "model 2" and so on.
    """

    def entry(model: Model, name: str) -> Entry:
        content = source_of(model)
        profile = profile_file(content, signature, shapes)
        return Entry(content, profile._replace(file=profile.file._replace(label=name)))

    comparison = compare_entries(
        basis_of(board, source, scale_by),
        [entry(model, f"model {number}") for number, model in enumerate(several(models), 1)],
        accuracy,
        duty_of(rate_hz, sleep_w, battery_wh),
        None if baseline is None else entry(baseline, "baseline"),
    )
    return [Result(**row) for row in comparison.rows]


def duty_of(rate_hz: float | None, sleep_w: float | None, battery_wh: float | None) -> Duty | None:
    if rate_hz is None and sleep_w is None and battery_wh is None:
        return None
    if rate_hz is None or sleep_w is None or battery_wh is None:
        raise OpjouleError("Battery life needs a rate, a sleep power and the battery's capacity.")
    return Duty(rate_hz, sleep_w, battery_wh)


def compare_entries(
    basis: Basis,
    entries: Sequence[Entry],
    accuracy: Accuracy | None,
    duty: Duty | None,
    baseline: Entry | None,
) -> Comparison:
    if not 0 < len(entries) <= MAX_MODELS:
        raise OpjouleError(f"Compare 1 to {MAX_MODELS} models at a time, not {len(entries):,}.")
    everyone = [*entries, *filter(None, [baseline])]
    names = distinct_names([entry.profile.path for entry in everyone])
    rows, predictions = zip(*map(_row, [basis] * len(names), everyone, names), strict=True)
    known = [set(each.estimates) for each in predictions if each.estimates]
    shared = set.intersection(*known) if known else set()
    outcome = leading_outcome(dict.fromkeys(shared)) if shared else None

    own = list(rows[: len(entries)])
    if accuracy is not None:
        _add_accuracies(own, accuracy)
    if duty:
        _add_battery_life(own, duty, basis.model)
    if baseline:
        _add_increases(rows, everyone, outcome, basis)
    _add_standing(
        [
            (row, Candidate(row["name"], row["macs"], each.estimates[outcome], row["accuracy"]))
            for row, each in zip(own, predictions, strict=False)
            if outcome and outcome in each.estimates and usable(row)
        ]
    )
    return Comparison(basis.model, own, outcome, duty, rows[-1] if baseline else None)


def usable(row: Row) -> bool:
    return row["fits"] is not False and row["keeps_rate"] is not False


def _row(basis: Basis, entry: Entry, name: str) -> tuple[Row, Prediction]:
    """A file that the source itself measured gets those figures, and not the fit's."""
    content, profile = entry
    digest = (
        sha256_file(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
    )
    direct = None if profile.resized else basis.direct.get(digest)
    prediction = Prediction(profile.precision, direct.estimates if direct else {}, [])
    if not prediction.estimates and (basis.model.costs or basis.label):
        try:
            prediction = basis.priced().predict(profile)
        except OpjouleError as error:
            prediction.warnings.append(str(error).rstrip("."))
    room = room_for(content, profile, basis.model.memory, direct.arena_bytes if direct else None)
    if direct:
        if direct.arena_bytes and basis.model.simulated:
            room = room._replace(ram_kind="the simulated rig's estimate of the arena")
        causes = [] if direct.deployed else [f"It did not run on this rig. {direct.detail}".strip()]
        room = room._replace(fits=direct.deployed, obstacles=causes)
    row = UNKNOWN_OUTCOMES | prediction_record(basis.model, profile, prediction) | room._asdict()
    row |= {"name": name, "macs": profile.totals["macs"]}
    row |= {"measured": bool(direct and direct.estimates)}
    row |= {"hints": kernel_hints(basis.model.memory, content)}
    row |= dict.fromkeys(("accuracy", "unbeaten", "keeps_rate", "mean_power_w", "battery_days"))
    row |= dict.fromkeys(("battery_interval_days", "increase"))
    return row | {"too_close_to": [], "dearer_than": []}, prediction


def _add_accuracies(rows: list[Row], accuracy: Accuracy) -> None:
    from opjoule.analysis.accuracy_table import match_accuracies, read_accuracies  # loads pandas

    if isinstance(accuracy, str | os.PathLike):
        given = read_accuracies(Path(accuracy))
    elif not all(0 <= value <= 1 for value in accuracy.values()):
        raise OpjouleError("Give each accuracy as a fraction, such as 0.91.")
    else:
        given = list(accuracy.items())
    for row, value in zip(rows, match_accuracies(given, [r["file"] for r in rows]), strict=True):
        row["accuracy"] = value
        if value is None:
            row["warnings"].append("no accuracy is given for it")


def _add_battery_life(rows: list[Row], duty: Duty, costs: CostModel) -> None:
    timed = [row for row in rows if row["latency_s"] is not None]
    if timed and not any(duty.keeps_up(row["latency_s"]) for row in timed):
        fastest = min(timed, key=lambda row: row["latency_s"])
        raise OpjouleError(
            f"No model can keep a rate of {duty.rate_hz:g} Hz on {costs.rig}. The fastest, "
            f"{fastest['name']}, takes {si_text(fastest['latency_s'], 's')}, which allows "
            f"{1 / fastest['latency_s']:.3g} Hz."
        )
    for row in rows:
        latency_s, energy_j = row["latency_s"], row["gross_energy_j"]
        row["keeps_rate"] = None if latency_s is None else duty.keeps_up(latency_s)
        if row["keeps_rate"] is False:
            row["warnings"].append(
                f"it cannot keep a rate of {duty.rate_hz:g} Hz: it takes "
                f"{si_text(latency_s, 's')}, which allows {1 / latency_s:.3g} Hz"
            )
        elif latency_s is None or energy_j is None:
            lacking = "latency" if energy_j else "gross energy"
            row["warnings"].append(f"its battery life is unknown, since its {lacking} is")
        else:
            row["mean_power_w"] = duty.mean_power_w(energy_j, latency_s)
            row["battery_days"] = duty.days(energy_j, latency_s)
            if interval := row["gross_energy_interval_j"]:
                row["battery_interval_days"] = [duty.days(e, latency_s) for e in interval[::-1]]
            if not duty.keeps_up(max(row["latency_interval_s"] or [0])):
                row["warnings"].append("at the top of its interval, it cannot keep the rate")
            if duty.sleep_w * latency_s > energy_j:
                row["warnings"].append(
                    f"the sleep power, {si_text(duty.sleep_w, 'W')}, is more than it draws at "
                    "work. Check that it is in watts"
                )


def _add_increases(
    rows: Sequence[Row], entries: Sequence[Entry], outcome: str | None, basis: Basis
) -> None:
    """The baseline comes last. A prediction is held to a prediction, so the fit's miss cancels."""
    if outcome is None:
        basis.priced().refuse_without_costs()
    baseline = rows[-1]
    for row, entry in reversed(list(zip(rows, entries, strict=True))):
        if outcome is None or row[outcome] is None:
            raise OpjouleError(
                f"{row['file']} has no known cost on {basis.model.rig}, so nothing can be held "
                f"to the baseline: {'; '.join(row['warnings'])}."
            )
        own, base = row[outcome], baseline[outcome]
        if row["measured"] != baseline["measured"] and row["precision"] == baseline["precision"]:
            pair = (basis.model.predict(each.profile).estimates for each in (entry, entries[-1]))
            own, base = (
                each[outcome].value if outcome in each else figure
                for each, figure in zip(pair, (own, base), strict=True)
            )
            row["warnings"].append(
                "only one of it and the baseline was measured, so its increase compares the "
                "predictions of both"
            )
        row["increase"] = own / base - 1


def _add_standing(contest: list[tuple[Row, Candidate]]) -> None:
    candidates = [candidate for _, candidate in contest]
    best, misled = unbeaten(candidates), reversals(candidates)
    for row, own in contest:
        row["too_close_to"] = [c.name for c in candidates if c is not own and too_close(own, c)]
        row["dearer_than"] = [other.name for lean, other in misled if lean is own]
        row["unbeaten"] = None if own.accuracy is None else any(own is each for each in best)
