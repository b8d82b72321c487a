"""What a paper must state: each rig in full, the methods that all questions share, and limits."""

from collections.abc import Mapping
from typing import Any

from opjoule.analysis.findings import Findings
from opjoule.records.campaign import SHAM, Manifest
from opjoule.report.draw import Canvas
from opjoule.report.section import Block, Bullets, Section, Template
from opjoule.report.words import count, listing

_RUNTIMES = {
    "litert": "LiteRT",
    "tflm": "TensorFlow Lite Micro",
    "serial": "TensorFlow Lite Micro",
}
_NAMED_RIGS = 6
_SAID_IN_WORDS = {"target", "meter", "timing"}


def _methods(findings: Findings, canvas: Canvas) -> list[Block]:
    rigs = [(f"The rig {rig}", text) for rig, text in _paragraphs(findings).items()]
    return [Bullets(rigs, "The rigs"), Template("methods.html")]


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
LIMITS = Section("limits", "Limits", "Limits", lambda *_: [Template("limits.html")])
PROVENANCE = Section(
    "provenance", "Citation and provenance", "Cite", lambda *_: [Template("provenance.html")]
)
