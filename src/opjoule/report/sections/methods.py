"""What a paper must state: each rig in full, the methods that all questions share, and limits."""

from collections.abc import Mapping
from typing import Any

from opjoule.analysis.findings import Findings
from opjoule.records.campaign import SHAM, Manifest
from opjoule.report.canvas import Canvas
from opjoule.report.section import Block, Bullets, Section, Template
from opjoule.report.words import ROUGH_ERROR, WEAK_CORRELATION, count, listing, share

_RUNTIMES = {
    "litert": "LiteRT",
    "tflm": "TensorFlow Lite Micro",
    "serial": "TensorFlow Lite Micro",
}
_NAMED_RIGS = 6
_SAID_IN_WORDS = {"target", "meter", "timing"}


def _methods(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence, settings = findings.evidence, findings.evidence.settings
    unit = (
        "It is a model on a rig at a precision. Its valid trials are reduced to the mean of their "
        "natural logs, and never count as more models. A zero or negative reading has no logarithm "
        "and is left out by name."
    )
    if evidence.sources:
        unit += (
            " A net energy at or below the detection limit is kept, and marked. Campaigns pool "
            "when they share a machine, a rig's physical settings and a way of timing, once each "
            "one's common shift is taken out."
        )
    fits = "The plain fit takes all models."
    if any(each.primary for each in findings.strata):
        fits += (
            " The primary fit, which the answers quote, takes the replicated families and gives "
            "each task a fixed effect. Anchors and the control are not samples of a population, so "
            "they only check it."
        )
    shared = [
        ("The unit", unit),
        ("The fits", f"{fits} Each question gives its own method under “The statistics”."),
        (
            "A left-out error",
            "It is |predicted / observed − 1|, from the refit that never saw that model's family. "
            "Predicting double counts as 100%, and predicting half as 50%. The predictors of one "
            "comparison all learn from the same models.",
        ),
        (
            "A verdict",
            "It takes the median over rigs and precisions, and leaves out rigs with no meter where "
            "others have one. So what happens typically is the median of their medians. MACs "
            f"predict well if they miss by {share(settings.margin)} at most, poorly if they miss "
            f"by over {share(ROUGH_ERROR)} or correlate below {WEAK_CORRELATION}, and otherwise "
            "only roughly. Another predictor does better if it takes a fifth off that miss, and at "
            "least one percentage point. These words describe, and are no tests.",
        ),
    ]
    rigs = [(f"The rig {rig}", text) for rig, text in _paragraphs(findings).items()]
    return [Bullets(rigs, "The rigs"), Bullets(shared, "The analysis")]


def _limits(findings: Findings, canvas: Canvas) -> list[Block]:
    evidence, limits = findings.evidence, []
    if evidence.simulated:
        limits.append("The effects found here were put into the simulation. No board was measured.")
    elif not findings.has_energy:
        limits.append("Power differs between models, so a latency result need not hold for energy.")
    if findings.has_energy and evidence.sources:
        limits.append(
            "Energy is what crosses each rig's boundary, stated above, and is not processor-core "
            "energy. Net energy is gross energy less idle power × duration. A meter's gain error "
            "enters absolute energies and ratios between rigs, but not ratios on one rig."
        )
    elif findings.has_energy and evidence.tables:
        limits.append("The table does not say where its energy was measured, or how.")
    limits += [
        "Families are few and were chosen, not drawn at random. Intervals say how much a result "
        "depends on which of them are present. A result that is not shown may still be there.",
        "Intervals are not adjusted for the number of rigs, outcomes and pairs.",
    ]
    if any(each.primary for each in findings.strata):
        limits.append(
            "In the primary fit, a left-out family's task effect comes from the task's other "
            "families. Where there is only one other, the error is the whole gap between the two, "
            "and both families show it."
        )
    return [Bullets(limits)]


def introduce_rigs(findings: Findings) -> str:
    """What each rig is, in a phrase for the first screen."""
    rigs = list(dict.fromkeys(each.rig for each in findings.strata))
    if not rigs:
        return ""
    manifests, named = findings.evidence.manifests, rigs[:_NAMED_RIGS]
    more = [f"{len(rigs) - len(named)} more"] if rigs != named else []
    meaning = "A rig is one machine running one inference runtime"
    if not manifests:
        return f"{meaning}. The table has {count(len(rigs), 'rig')}: {listing([*named, *more])}."
    phrases = "; ".join(f"{rig} is {_phrase(manifests[rig][-1])}" for rig in named)
    return f"{meaning}: {phrases}{''.join(f'; and {each}' for each in more)}."


def _phrase(manifest: Manifest) -> str:
    meter = manifest.rig_settings.get("meter", "of the user's own")
    instrument = f"the meter {meter}" if manifest.metered else "no meter"
    return f"{_runtime(manifest)} on {_machine(manifest)}, with {instrument}"


def _runtime(manifest: Manifest) -> str:
    target = manifest.rig_settings.get("target", "")
    return _RUNTIMES.get(target, f"the runtime {target}".strip())


def _machine(manifest: Manifest) -> str:
    if manifest.simulated:
        return "a simulated board"
    if board := manifest.hardware.get("board"):
        return f"the board {board}"
    cpu = manifest.hardware.get("cpu")
    return f"a computer ({cpu})" if cpu else "a computer"


def _paragraphs(findings: Findings) -> dict[str, str]:
    """Each rig in full. Campaigns pool only on one physical rig, so the newest describes it."""
    return {
        rig: " ".join([_apparatus(rig, own[-1]), *map(_campaign, own), _software(own)])
        for rig, own in findings.evidence.manifests.items()
    }


def _apparatus(rig: str, manifest: Manifest) -> str:
    text = f"On the rig {rig}, models ran in {_runtime(manifest)} on {_machine(manifest)}."
    if manifest.simulated:
        text = f"Simulated, and no measurement. {text}"
    if manifest.hardware:
        text += f" The hardware was recorded as follows: {_listed(manifest.hardware)}."
    physical = {k: v for k, v in manifest.identity.items() if k not in _SAID_IN_WORDS}
    if settings := physical or manifest.departures:
        which = "Its physical settings were" if physical else "It departed from its preset in"
        text += f" {which}: {_listed(settings)}."
    if not manifest.metered:
        return f"{text} It had no meter, so it gave latency and no energy."
    meter = manifest.rig_settings.get("meter", "of the user's own")
    return (
        f"{text} Power was read by the meter {meter}. The boundary of the measurement was "
        f"{manifest.boundary or 'not stated'}. Gross energy is the integral of power over the "
        "active window, per inference, and net energy is that less idle power × duration."
    )


def _campaign(manifest: Manifest) -> str:
    files = {name for order in manifest.schedule for name in order} - {SHAM}
    seed = manifest.seed if manifest.order_seed is None else manifest.order_seed
    text = (
        f"Campaign {manifest.id} began on {manifest.started_utc[:10]}, and scheduled "
        f"{count(len(files), 'file')} in {count(len(manifest.schedule), 'repetition')}, each in "
        f"a random order (seed {seed})."
    )
    if manifest.extends:
        bridge = count(len(manifest.bridge), "file")
        text += f" It topped up {listing(manifest.extends)}, and measured {bridge} again for drift."
    return f"{text} {_trial(manifest)}"


def _trial(manifest: Manifest) -> str:
    settings = manifest.rig_settings
    length = f"at least {settings['window_s']:g} s" if "window_s" in settings else "a fixed time"
    if "min_inferences" in settings:
        length += f" and {count(settings['min_inferences'], 'inference')}"
    if manifest.latency_method == "steady":
        return (
            f"A trial ran for {length}, in short bursts that were interleaved between models. Its "
            "steady latency is a low percentile of their timings; the register keeps the mean too."
        )
    idle = ""
    if manifest.metered and {"idle_s", "guard_s"} <= settings.keys():
        idle = (
            f", between two idle windows of {settings['idle_s']:g} s that each followed a guard "
            f"of {settings['guard_s']:g} s"
        )
    return f"A trial ran for {length}{idle}, and gave the mean latency."


def _software(manifests: list[Manifest]) -> str:
    versions = [
        f"{name} {version}" for each in manifests for name, version in each.software.items()
    ]
    return f"The software was {listing(versions)}." if versions else ""


def _listed(values: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{key} {f'{value:,.10g}' if isinstance(value, float) else value}"
        for key, value in values.items()
    )


SECTION = Section(
    "methods", "Methods", "Methods", _methods, json=lambda found: {"methods": _paragraphs(found)}
)
LIMITS = Section("limits", "Limits", "Limits", _limits)
PROVENANCE = Section(
    "provenance", "Citation and provenance", "Cite", lambda *_: [Template("provenance.html")]
)
