"""Evidence from campaigns: which of them pool, which trials count, and under which settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

import pandas as pd

from opjoule.analysis.evidence import (
    AIDS,
    DESCRIPTION,
    PREDICTORS,
    UNIT,
    Departure,
    Evidence,
    LeftOut,
    PooledCampaign,
    by_rig,
)
from opjoule.analysis.health import undeployed
from opjoule.analysis.pairs import matched_pairs
from opjoule.analysis.settings import AnalysisSettings
from opjoule.analysis.suspect_readings import some
from opjoule.common.files import sha256_json
from opjoule.common.notices import Notice
from opjoule.common.tables import read_own_table
from opjoule.common.units import OUTCOMES
from opjoule.records import freeze as freezes
from opjoule.records.campaign import Campaign, Manifest
from opjoule.records.freeze import Freeze, Pair, Role
from opjoule.records.identity import STORED_SHAPES, Identity, rig_labels

_ARTIFACT = ["model", "precision"]
_FILE = ("sha256", "shapes")  # what was measured

_TRIAL = [*UNIT, "campaign", "repetition", *OUTCOMES, "below_detection", "not_positive"]
_GRAPH = [*_ARTIFACT, "macs", "activation_bytes"]  # what training does not change
_Key = tuple[str, str]  # model and precision
_Hashes = dict[_Key, tuple[str, str]]  # of its file and its bank


def gather(
    campaigns: Sequence[Campaign],
    freeze: Freeze | None,
    simulated: bool,
    settings: AnalysisSettings | None = None,
    unreadable: Sequence[str] = (),
) -> Evidence:
    """Pool those of the campaigns that are simulated, or those that are not.

    `settings` replace the frozen ones, and depart from each freeze that had others. `unreadable`
    says why other campaigns could not be opened.
    """
    sources = _pool([each for each in campaigns if each.manifest.simulated == simulated])
    selections = _select_files(sources, freeze)
    left_out: list[LeftOut] = []
    models, trials, operators = [], [], []
    for source, files in zip(sources, selections, strict=True):
        models.append(files.counted(source.campaign.models).assign(rig=source.rig))
        operators.append(files.counted(source.campaign.operators).assign(campaign=source.name))
        trials.append(_counted_trials(source, files, left_out))
    # Newest first, whose description of a model is kept.
    all_models = _stack(models[::-1], [*UNIT, *DESCRIPTION, "macs"]).drop_duplicates(UNIT)
    all_trials = _stack(trials, _TRIAL)
    absent, lacking = _unmeasured(sources, selections, all_trials, freeze)
    counting = [each for each, own in zip(sources, trials, strict=True) if len(own)]
    all_trials, reseeded = _split_seeds(all_trials, all_models)
    all_models = _originals(all_models)
    replaced = [_replaced(*each, all_models) for each in zip(sources, selections, strict=True)]
    if freeze:
        corpus = _originals(read_own_table(freeze.folder / freezes.PREDICTORS))
    else:
        corpus = all_models[all_models["role"].isin(get_args(Role))].drop_duplicates(_ARTIFACT)
    used, departures, notes = _settings(counting, freeze, settings)
    warnings: list[str] = [
        *_departed(departures),
        *(Notice("unreadable", f"A campaign is left out. {cause}") for cause in unreadable),
        *(damage for source in sources for damage in source.campaign.damage),
        *lacking,
    ]
    notes += _pooling_notes(sources) + _model_notes(all_models, selections, reseeded)
    kept = [name for name in (*UNIT, *DESCRIPTION, *_FILE, *PREDICTORS) if name in all_models]
    return Evidence(
        models=all_models[kept],
        trials=all_trials,
        simulated=simulated,
        settings=used,
        left_out=left_out + absent,
        notes=[*notes, *warnings],
        sources=sources,
        freeze=freeze,
        pairs=_pairs(sources, freeze, matched_pairs(corpus, used) if departures else []),
        operators=_one_copy(_stack(operators[::-1], [*_ARTIFACT, "campaign"])),
        corpus=corpus,
        warnings=warnings,
        departures=departures,
        retrained=_stack([reseeded, *replaced], [*_TRIAL, "weights"]),
    )


def _pool(campaigns: Sequence[Campaign]) -> list[PooledCampaign]:
    """The campaigns under their rigs' labels, oldest first, and of two copies the fuller."""
    fullest = {each.id: each for each in sorted(campaigns, key=lambda each: len(each.trials))}
    ordered = sorted(fullest.values(), key=lambda each: each.order_key)
    labels = rig_labels([(each.manifest.rig, _identity(each.manifest)) for each in ordered])
    return [
        PooledCampaign(each.id, label, each) for each, label in zip(ordered, labels, strict=True)
    ]


def _identity(manifest: Manifest) -> Identity:
    identity = manifest.identity | {"timing": manifest.latency_method}
    if manifest.simulated:  # the first simulator drew other costs for the same files
        identity["costs planted by"] = manifest.planted_by
    return identity


@dataclass
class _Selection:
    """Which of one campaign's files count. Those not listed count under their own names."""

    unusable: dict[_Key, str] = field(default_factory=dict)  # with the reason
    renamed: dict[_Key, str] = field(default_factory=dict)

    def counted(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows of a campaign's table whose files count, under the names that they count by."""
        if self.unusable:
            rows = rows.loc[[key not in self.unusable for key in _keys(rows)]]
        if self.renamed:
            rows = rows.assign(model=[self.renamed.get(key, key[0]) for key in _keys(rows)])
        return rows


def _select_files(sources: list[PooledCampaign], freeze: Freeze | None) -> list[_Selection]:
    """Which file each model's name stands for, and so which of each campaign's files count.

    The freeze says which file a name stands for. Without one, a campaign replaces the files of
    those that it saw: the ones in its folder, and those that it tops up. The first release did not
    look. Between other campaigns only their clocks could decide, and a board's may be years off,
    so both files stay, as two models.
    """
    frozen: _Hashes = {}
    if freeze:
        digests = freeze.manifest.sha256
        for each in freeze.manifest.artifacts:
            frozen[each.model, each.precision] = digests[each.file], digests[each.bank]
    held = [dict(_listed(source.campaign.models)) for source in sources]
    named: _Hashes = dict(frozen)
    results = []
    for place in reversed(range(len(sources))):
        source, files, later = sources[place], _Selection(), _Hashes()
        for other, hashes in zip(sources[place + 1 :], held[place + 1 :], strict=True):
            if freeze or _saw(other, source):
                later |= hashes
        models = source.campaign.models
        aids = models["role"].isin(AIDS)
        for (key, own), aid, macs in zip(
            _listed(models), aids, models.reindex(columns=["macs"])["macs"], strict=True
        ):
            by_freeze = freeze is not None and not aid
            current = frozen.get(key) if by_freeze else later.get(key, own)
            if current is None:
                files.unusable[key] = "it is not in the freeze"
            elif current != own:
                part = "file" if own[0] != current[0] else "input bank"
                authority = "the freeze" if by_freeze else "a later campaign"
                files.unusable[key] = f"its {part} differs from that of {authority}"
            elif not (aid or macs > 0):
                files.unusable[key] = "it has no counted MACs"
            elif named.setdefault(key, own) != own:
                files.renamed[key] = f"{key[0]}@{sha256_json(own)[:6]}"
        results.append(files)
    return results[::-1]


def _keys(rows: pd.DataFrame) -> list[_Key]:
    return list(zip(rows["model"], rows["precision"], strict=True))


def _saw(later: PooledCampaign, earlier: PooledCampaign) -> bool:
    beside = later.campaign.folder.resolve().parent == earlier.campaign.folder.resolve().parent
    manifest = later.campaign.manifest
    return (beside and manifest.order_utc is not None) or earlier.name in manifest.extends


def _listed(models: pd.DataFrame) -> list[tuple[_Key, tuple[str, str]]]:
    """Each file's hash, with its shapes unless they are the stored ones, and its bank's hash."""
    held = models.reindex(columns=[*_FILE, "bank_sha256"]).astype("string").fillna("")
    files = held["sha256"] + held["shapes"].replace(STORED_SHAPES, "")
    digests = zip(files, held["bank_sha256"], strict=True)
    return list(zip(_keys(models), digests, strict=True))


def _counted_trials(
    source: PooledCampaign, files: _Selection, left_out: list[LeftOut]
) -> pd.DataFrame:
    def leave_out(rows: pd.DataFrame, reasons: str | pd.Series) -> None:
        counts = rows[_ARTIFACT].assign(reason=reasons).value_counts(sort=False).sort_index()
        for (model, precision, reason), count in counts.items():
            left_out.append(LeftOut(source.name, f"{model} ({precision})", count, reason))

    register = source.campaign.trials
    trials = files.counted(register)
    changed = register.drop(trials.index)
    leave_out(
        changed, pd.Series([files.unusable[key] for key in _keys(changed)], changed.index, object)
    )
    invalid = trials[trials["status"] != "ok"]
    leave_out(invalid, "invalid: " + invalid["reason"].astype("string").fillna("no reason given"))
    trials = trials.drop(invalid.index)
    for outcome in OUTCOMES:
        reason = f"{outcome} is zero or negative and has no logarithm, so the rest read high"
        leave_out(trials[trials[outcome].astype(float) <= 0], reason)
    return _readings(trials, source)


def _readings(trials: pd.DataFrame, source: PooledCampaign) -> pd.DataFrame:
    values = trials[list(OUTCOMES)].astype(float)
    return trials.assign(
        **values.where(values > 0),
        not_positive=values["energy_j"] <= 0,
        rig=source.rig,
        campaign=source.name,
    )[_TRIAL]


def _originals(models: pd.DataFrame) -> pd.DataFrame:
    """The models without the copies that were trained from another seed."""
    return models[models["replicate_of"].isna()] if "replicate_of" in models else models


def _split_seeds(trials: pd.DataFrame, models: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The trials of the models themselves, and those of their copies under the model's name."""
    copies = models.drop(_originals(models).index).reindex(columns=["model", "replicate_of"])
    original = trials["model"].map(dict(copies.to_numpy()))
    own = trials[original.notna()]
    names = zip(own["model"], original[own.index], strict=True)
    weights = [copy.removeprefix(f"{name}_") for copy, name in names]
    return trials.drop(own.index), own.assign(model=original[own.index], weights=weights)


def _replaced(source: PooledCampaign, files: _Selection, current: pd.DataFrame) -> pd.DataFrame:
    """A campaign's valid trials of files that have since been trained again, to the same graph."""
    models, trials = source.campaign.models, source.campaign.trials
    if not (files.unusable and {*_GRAPH} <= {*models} & {*current}):
        return pd.DataFrame()
    alike = files.unusable.keys() & _keys(models[_GRAPH].merge(current[_GRAPH]))
    trials = trials.loc[[key in alike for key in _keys(trials)]].query("status == 'ok'")
    return _readings(trials, source).assign(weights=source.name)


def _stack(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    filled = [frame for frame in frames if len(frame)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)


def _one_copy(operators: pd.DataFrame) -> pd.DataFrame:
    first = operators.groupby(_ARTIFACT)["campaign"].transform("first")
    return operators[operators["campaign"] == first].drop(columns="campaign")


def _unmeasured(
    sources: list[PooledCampaign],
    selections: list[_Selection],
    trials: pd.DataFrame,
    freeze: Freeze | None,
) -> tuple[list[LeftOut], list[Notice]]:
    """The files that a rig should have trials of and has none, as entries and as warnings.

    A rig answers for the precisions that it ran. Files that did not deploy are listed elsewhere.
    """
    planned: dict[str, set[_Key]] = {source.rig: set() for source in sources}
    frozen = {(a.model, a.precision) for a in freeze.manifest.artifacts} if freeze else set()
    for source, files in zip(sources, selections, strict=True):
        models = files.counted(source.campaign.models)
        own = _keys(models[~models["role"].isin(AIDS)])
        planned[source.rig].update(own)
        if source.campaign.manifest.freeze_id and not freeze:
            frozen.update(own)
    entries, warnings = [], []
    for rig, campaigns in by_rig(sources).items():
        precisions = {each for own in campaigns for each in own.campaign.models["precision"]}
        wanted = set(planned[rig])
        if any(own.campaign.manifest.freeze_id for own in campaigns):
            wanted |= {key for key in frozen if key[1] in precisions}
        settled = {*_keys(trials[trials["rig"] == rig]), *_keys(undeployed(campaigns))}
        lacking = {key: "{} ({})".format(*key) for key in sorted(wanted - settled)}
        # A file with rows in a register is named already, with the reason that they do not count.
        tried = {key for own in campaigns for key in _keys(own.campaign.trials)}
        entries += [
            LeftOut(rig, what, 0, "it has no trials on this rig")
            for key, what in lacking.items()
            if key not in tried
        ]
        if lacking:
            sentence = (
                f"{rig} has no trials that count for {len(lacking):,} of {len(wanted):,} files, "
                f"so the answers lack {some(list(lacking.values()))}."
            )
            warnings.append(Notice("unmeasured", sentence, rig=rig, files=list(lacking)))
    return entries, warnings


def _settings(
    sources: list[PooledCampaign], freeze: Freeze | None, asked: AnalysisSettings | None
) -> tuple[AnalysisSettings, list[Departure], list[Notice]]:
    """The settings to use, and how they depart from those that were frozen for these trials.

    Each campaign's own freeze decides. The latest freeze may be younger than every trial.
    """
    frozen = {each.name: own for each in sources if (own := each.frozen_settings)}
    latest = [AnalysisSettings(), *frozen.values()][-1]
    if freeze and not frozen:
        latest = AnalysisSettings.parse(freeze.manifest.analysis, "the freeze's analysis settings")
    if asked is None:
        sentence = (
            "{} was frozen with other analysis settings than the latest campaign. Its pairs keep "
            "the margin and confidence that were fixed for them."
        )
        others = [name for name, own in frozen.items() if own != latest]
        return latest, [], [Notice("other_settings", sentence.format(name)) for name in others]

    def stated(value: float | tuple[tuple[str, str], ...]) -> str | float:
        if isinstance(value, tuple):
            return ", ".join(f"[{first}, {second}]" for first, second in value) or "none"
        return value

    departures = dict.fromkeys(
        Departure(key, stated(value), stated(getattr(asked, key)))
        for own in frozen.values()
        for key, value in own
        if value != getattr(asked, key)
    )
    return asked, list(departures), []


def _departed(departures: list[Departure]) -> list[Notice]:
    changes = "; ".join(f"{d.setting} is {d.used} and was frozen as {d.frozen}" for d in departures)
    sentence = (
        f"This analysis departs from the freeze under which trials were measured: {changes}. For "
        "those trials it is a sensitivity check, and not the prespecified result."
    )
    return [Notice("departs", sentence)] if departures else []


def _pairs(sources: list[PooledCampaign], freeze: Freeze | None, further: list[Pair]) -> list[Pair]:
    listed = further + [pair for source in sources for pair in source.campaign.manifest.pairs]
    listed += freeze.manifest.pairs if freeze else []
    unique = {(pair.standard, pair.depthwise): pair for pair in listed}.values()
    return sorted(unique, key=lambda pair: (pair.task, pair.mac_difference))


def _pooling_notes(sources: list[PooledCampaign]) -> list[Notice]:
    notes = [
        Notice("unfinished", f"{source.name} is unfinished. The trials that it has so far count.")
        for source in sources
        if not source.campaign.finished
    ]
    rigs = {rig: [each.campaign.manifest for each in own] for rig, own in by_rig(sources).items()}
    for name in dict.fromkeys(own[0].rig for own in rigs.values()):
        if len(namesakes := [rig for rig, own in rigs.items() if own[0].rig == name]) > 1:
            sentence = (
                f"The campaigns named {name} differ in their machine or a physical setting, and "
                f"are analysed apart: {'; '.join(namesakes)}."
            )
            notes.append(Notice("analysed_apart", sentence, rigs=namesakes))
    for rig, manifests in rigs.items():
        if len({sha256_json(manifest.software) for manifest in manifests}) > 1:
            sentence = f"The campaigns pooled as {rig} ran different software versions."
            notes.append(Notice("software_differs", sentence, rig=rig))
    return notes


def _model_notes(
    models: pd.DataFrame, selections: list[_Selection], reseeded: pd.DataFrame
) -> list[Notice]:
    notes = []
    if renamed := sorted({name for files in selections for name in files.renamed.values()}):
        sentence = (
            "Some campaigns hold different files under one name, and only a clock says which is "
            "newer. Each counts as a model, and the one that seems older is marked by its hash: "
            f"{some(renamed)}. To drop it, name only the campaigns that you want."
        )
        notes.append(Notice("namesakes", sentence, models=renamed))
    if len(reseeded):
        sentence = (
            "Copies trained from other seeds are replicates. They are compared with their models, "
            "and enter no fit."
        )
        notes.append(Notice("reseeded", sentence))
    uncounted = models.reindex(columns=["model", "uncounted_ops"]).dropna()
    if names := sorted(set(uncounted["model"])):
        sentence = f"MACs are a lower bound for {', '.join(names)}: some operators are uncounted."
        notes.append(Notice("uncounted", sentence, models=names))
    return notes
