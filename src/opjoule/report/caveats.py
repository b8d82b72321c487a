"""What bears on every answer: whose figures these are, and why to quote them with care."""

from opjoule.analysis.comparison import PER_OPERATOR
from opjoule.analysis.findings import Findings
from opjoule.costs import POOR_FIT_ERROR
from opjoule.report.rigs import steady_rigs
from opjoule.report.words import count, extent, listing, percent, setup_name, setup_of


def headline(findings: Findings) -> str:
    """What the reader must know before any number."""
    evidence = findings.evidence
    if evidence.simulated:
        return (
            "Simulated. Every energy and latency here comes from a simulation. They show that the "
            "analysis works, and say nothing about any real board."
        )
    if not findings.conditions:
        return "No usable measurements: this report has no energy and no latency."
    if not findings.has_energy:
        origin = "No energy was measured. The latencies here are real measurements"
        if evidence.tables:
            origin = f"There is no usable energy in {', '.join(evidence.tables)}, only latencies"
        source = "an energy column" if evidence.tables else "a rig with a meter"
        return (
            f"{origin}, and latency is not energy: the answers from them are about time. "
            f"For energy this needs {source}."
        )
    metered = dict.fromkeys(c.rig for c in findings.conditions if c.outcome != "latency_s")
    others = dict.fromkeys(c.rig for c in findings.conditions if c.rig not in metered)
    rest = f" There is latency alone, and no energy, from {', '.join(others)}." if others else ""
    if evidence.tables:
        return f"Energy as given in {', '.join(evidence.tables)}. opjoule did not measure it.{rest}"
    return f"Energy was measured on {', '.join(metered)}.{rest}"


def cautions(findings: Findings) -> list[str]:
    """What else bears on every answer."""
    evidence, lines = findings.evidence, list(findings.warnings)
    if steady := steady_rigs(findings):
        lines.append(
            f"Latency on {listing(steady)} is the steady latency: an estimate of an undisturbed "
            "inference, and not the mean."
        )
    if _has_standins(findings):
        lines.append(
            "Models were trained on stand-in data. Their graphs and counts are the real ones, but "
            "their accuracies are meaningless."
        )
    margin = evidence.settings.margin
    if noisy := [each for each in findings.lead_conditions if (each.technical_sd or 0) > margin]:
        rigs = dict.fromkeys(each.rig for each in noisy)
        lines.append(
            f"{listing(rigs)} {'were' if len(rigs) > 1 else 'was'} noisy: one model's trials "
            f"typically vary by {extent([each.technical_sd or 0 for each in noisy], percent)}. "
            "That widens the intervals, adds to every predictor's error and hides wrong rankings."
        )
    for each in findings.lead_conditions:
        if faint := int((each.rows["below_detection"] > 0).sum()):
            lines.append(
                f"{setup_name(each.rig, each.precision)}: the answers include "
                f"{count(faint, 'model')} with a net energy at or below the detection limit."
            )
    undetected = evidence.undetected().query("role != 'calibration'")
    for (rig, precision), lost in undetected.groupby(["rig", "precision"]):
        lines.append(
            f"{setup_name(rig, precision)}: the answers about net energy lack "
            f"{count(len(lost), 'model')} that never drew measurably more than idle."
        )
    return (
        lines
        + _poor_fits(findings)
        + [
            f"{each.rig}: the answers lack {count(each.undeployed, 'file')} that did not deploy."
            for each in findings.health
            if each.undeployed
        ]
    )


def _poor_fits(findings: Findings) -> list[str]:
    poor = [
        f"{setup_of(each, findings.evidence)} ({100 * costs.error:.1f}%)"
        for each in findings.lead_conditions
        if (costs := each.plain.held_out.get(PER_OPERATOR)) and costs.error > POOR_FIT_ERROR
    ]
    text = f"The cost model fits badly, missing by over {100 * POOR_FIT_ERROR:g}%, on"
    return [f"{text} {'; '.join(poor)}."] if poor else []


def _has_standins(findings: Findings) -> bool:
    if freeze := findings.evidence.freeze:
        return any(artifact.standin for artifact in freeze.manifest.artifacts)
    return any(each.standin for own in findings.evidence.manifests.values() for each in own)
