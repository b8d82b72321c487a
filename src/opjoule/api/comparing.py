"""`opjoule.compare`."""

import os
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from opjoule.api.comparison.accuracies import Accuracy, read_accuracies
from opjoule.api.comparison.battery import add_battery_life, duty_of, refuse_if_all_too_slow
from opjoule.api.comparison.choice import Candidate, choose, outcome_of, set_ratio
from opjoule.api.comparison.gate import Limits, failures
from opjoule.api.comparison.rows import Comparison, Row
from opjoule.api.inputs import AnyModel, each_model, model_file
from opjoule.api.predicting import ListedBoard, boards
from opjoule.api.sources import ScaleBy, Source, cost_model, number_of, pairs_of, path_of
from opjoule.common.errors import OpjouleError
from opjoule.common.notices import Notice
from opjoule.common.options import listed
from opjoule.common.text import distinct_names
from opjoule.costs.model import CostModel
from opjoule.costs.prediction import NoEstimate, ratio
from opjoule.costs.saved import shipped_board
from opjoule.graph.file import ModelFile
from opjoule.graph.profile import LoadedModel, load_model
from opjoule.runtimes.fits import check_fit

MAX_MODELS = 200  # every pair is compared, and nobody reads a longer table


def compare(
    models: Sequence[AnyModel],
    *,
    board: str | Sequence[str] | None = None,
    source: Source | None = None,
    clock_mhz: float | None = None,
    power_w: float | None = None,
    weights_in: str | None = None,
    scale_by: ScaleBy = (),
    accuracy: Accuracy | None = None,
    rate_hz: float | None = None,
    sleep_w: float | None = None,
    battery_wh: float | None = None,
    baseline: AnyModel | None = None,
    max_increase: float | None = None,
    deadline_ms: float | None = None,
    ram_bytes: int | None = None,
    flash_bytes: int | None = None,
    min_accuracy: float | None = None,
    signature: str | None = None,
    shapes: Sequence[Sequence[int]] = (),
    out: str | os.PathLike[str] | None = None,
) -> Comparison:
    """A list with a row for each model and board, whose `passed` is the gate's verdict.

    `board` is a name, several, or "all". It and the arguments up to `scale_by` are as in `predict`.
    `accuracy` is a table, or maps file names to fractions. Models that are given as bytes are
    called "model 1", "model 2" and so on. `out` names an HTML page to write.
    """
    limits = Limits(
        number_of(max_increase, "max_increase"),
        number_of(deadline_ms, "deadline_ms"),
        _whole(ram_bytes, "ram_bytes"),
        _whole(flash_bytes, "flash_bytes"),
        number_of(min_accuracy, "min_accuracy"),
    )
    if max_increase is not None and baseline is None:
        raise OpjouleError("--max-increase needs a model to start from. Name it with --baseline.")
    if min_accuracy is not None and accuracy is None:
        raise OpjouleError("--min-accuracy needs accuracies. Give them with --accuracy.")
    given = {"rate_hz": rate_hz, "sleep_w": sleep_w, "battery_wh": battery_wh}
    duty = duty_of(*(number_of(value, name) for name, value in given.items()))
    accuracies = None if accuracy is None else read_accuracies(accuracy)
    if out is not None:
        from opjoule.api.comparison import page  # loads Jinja

        page.refuse_to_replace(path_of(out))

    files = _files(each_model(models), signature, shapes)
    asked, base_at = len(files), None
    if baseline is not None:
        base = _labelled(baseline, "baseline", signature, shapes)
        base_at = next((at for at, file in enumerate(files) if _same_file(file, base)), asked)
        files += [base] * (base_at == asked)
    chip = {"clock_mhz": clock_mhz, "power_w": power_w, "weights_in": weights_in}
    costs = _cost_models(board, source, chip, pairs_of(scale_by, "scale_by"), files)
    names = distinct_names([file.path for file in files])
    priced = [_on_boards(*each, costs, limits) for each in zip(files, names, strict=True)]
    baselines = [] if base_at is None else priced[base_at]
    candidates = [each for own in priced for each in own]
    rows = [each.row for each in candidates]
    comparison = Comparison(
        rows[: asked * len(costs)], [each.row for each in baselines], [c.board for c in costs]
    )
    comparison.outcome, comparison.limits = outcome_of(rows, bool(duty)), limits.in_words()
    for row in comparison.baselines:
        row.baseline = True

    if accuracies:
        comparison.accuracy_note = accuracies.note
        _add_accuracies(priced, accuracies.of([file.path for file in files]))
    if duty:
        comparison.battery_note = str(duty)
        for row in rows:
            add_battery_life(row, duty)
        if not comparison.limits:  # a gate gives its verdict instead
            refuse_if_all_too_slow(rows, duty)
    for own in priced:
        for candidate, held_to in zip_longest(own, baselines):
            row = candidate.row
            if held_to:
                _hold_to_baseline(candidate, held_to)
            row.failures.extend(failures(row, held_to and held_to.row, limits))
            # A baseline that stands alone is judged too, or the gate would pass with nothing seen.
            if comparison.limits and not (row.baseline and len(files) > 1):
                row.passed = not row.failures
    choose(candidates, comparison.outcome, against_cheapest=not baselines)
    if out is not None:
        page.write_page(comparison, path_of(out))
    return comparison


def _whole(value: object, name: str) -> int | None:
    number = number_of(value, name)
    if number is not None and not number.is_integer():
        raise OpjouleError(f"Give {name} as a whole number, not {value!r}.")
    return None if number is None else int(number)


def _files(
    models: list[AnyModel], signature: str | None, shapes: Sequence[Sequence[int]]
) -> list[ModelFile]:
    if not 0 < len(models) <= MAX_MODELS:
        raise OpjouleError(f"Compare 1 to {MAX_MODELS} models at a time, not {len(models):,}.")
    return [_labelled(each, f"model {n}", signature, shapes) for n, each in enumerate(models, 1)]


def _labelled(
    model: AnyModel, label: str, signature: str | None, shapes: Sequence[Sequence[int]]
) -> ModelFile:
    file = model_file(model, signature, shapes)
    return file._replace(label=label) if isinstance(model, bytes | bytearray | memoryview) else file


def _same_file(one: ModelFile, other: ModelFile) -> bool:
    return one.path.exists() and other.path.exists() and one.path.samefile(other.path)


def _cost_models(
    board: str | Sequence[str] | None,
    source: Source | None,
    chip: dict[str, Any],
    scale_by: ScaleBy,
    files: list[ModelFile],
) -> list[CostModel]:
    names = [] if board is None else [_name(each) for each in listed(board)]
    if "all" in names:
        names += [each.name for each in boards() if _takes(each.name, chip)]
    names = list(dict.fromkeys(name for name in names if name != "all"))
    if len(names) < 2 or source is not None:
        return [
            cost_model(next(iter(names), None), source, **chip, scale_by=scale_by, models=files)
        ]
    if scale_by or chip["power_w"] is not None:
        raise OpjouleError("--scale-by and --power-w describe one board. Give one --board.")
    # A clock and a place for the weights are for the microcontrollers among them.
    takes = [shipped_board(name).kernel_costs is not None for name in names]
    return [
        cost_model(name, **(chip if own or not any(takes) else {}))
        for name, own in zip(names, takes, strict=True)
    ]


def _name(board: object) -> str:
    return str(board.name if isinstance(board, ListedBoard) else board).strip().lower()


def _takes(name: str, chip: dict[str, Any]) -> bool:
    """Whether `all` takes in a board: a bare core needs a clock, and Linux takes none."""
    costs = shipped_board(name)
    if chip["clock_mhz"] is None and chip["weights_in"] is None:
        return bool(costs.board.clock_hz)
    placed = chip["weights_in"] != "psram" or costs.board.psram_cache
    clocked = costs.board.clock_hz or chip["clock_mhz"] is not None
    return bool(costs.kernel_costs and placed and clocked)


def _on_boards(
    file: ModelFile, name: str, costs: list[CostModel], limits: Limits
) -> list[Candidate]:
    model = load_model(file)
    model.profile.require_shapes()
    candidates = [_candidate(model, name, each, limits) for each in costs]
    if len(costs) == 1 and candidates[0].prediction:
        candidates[0].row.hints = costs[0].hints(model)
    return candidates


def _candidate(model: LoadedModel, name: str, costs: CostModel, limits: Limits) -> Candidate:
    profile, device, lacks = model.profile, costs.board.device, []
    try:
        prediction = costs.predict(model)
    except NoEstimate as error:
        prediction, lacks = None, [Notice("no_estimate", str(error).rstrip("."))]
    measurement = costs.measurement_of(profile)
    fit = check_fit(
        model,
        device,
        ram_budget_bytes=limits.ram_bytes,
        flash_budget_bytes=limits.flash_bytes,
        measured_arena_bytes=measurement.arena_bytes if measurement else None,
    )
    fits, obstacles, ram_kind = fit.fits, list(fit.reasons), fit.ram_kind
    if measurement and not measurement.deployed:
        sentence = f"It did not run on this rig. {measurement.detail}".strip()
        fits, obstacles = False, [Notice("did_not_run", sentence)]
    elif measurement and fits is None and limits.ram_bytes is limits.flash_bytes is None:
        fits, obstacles = True, []  # it has run there, which settles a doubt
    if measurement and measurement.arena_bytes and costs.board.simulated:
        ram_kind = "the simulated rig's estimate of the arena"
    row = Row.of(
        costs,
        profile,
        prediction,
        name=name,
        board=costs.board.name,
        macs=profile.totals["macs"],
        measured=bool(prediction and prediction.measured),
        ram_bytes=fit.ram_bytes,
        ram_kind=ram_kind,
        arena_bytes=fit.arena_bytes,
        flash_bytes=fit.flash_bytes,
        fits=fits,
        obstacles=obstacles,
        hints=[],
    )
    row.warnings += lacks
    return Candidate(row, prediction)


def _hold_to_baseline(candidate: Candidate, baseline: Candidate) -> None:
    (row, own), base = candidate, baseline.prediction
    if not (own and base and (outcome := outcome_of([row, baseline.row]))):
        return
    found = ratio(own, base, outcome)
    set_ratio(row, found, outcome)
    row.increase = found.value - 1
    if found.modelled:
        sentence = (
            "only one of it and the baseline was measured, so its increase compares the "
            "predictions of both"
        )
        row.warnings.append(Notice("both_predicted", sentence))


def _add_accuracies(priced: list[list[Candidate]], accuracies: list[float | None]) -> None:
    for candidates, accuracy in zip(priced, accuracies, strict=True):
        for row, _ in candidates:
            row.accuracy = accuracy
            if accuracy is None and not row.baseline:
                row.warnings.append(Notice("no_accuracy", "no accuracy is given for it"))
