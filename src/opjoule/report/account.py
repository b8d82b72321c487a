"""All that a report says in words, as analysis.json, metrics.json and the terminal give it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opjoule.analysis.findings import Findings
from opjoule.analysis.published import Headline
from opjoule.analysis.questions.strata import Stratum
from opjoule.common.text import paragraph
from opjoule.report.opening import Opening, open_with
from opjoule.report.rows import jsonable
from opjoule.report.section import Answer, Section
from opjoule.report.sections import SECTIONS
from opjoule.report.sections.health import REPEATS, repeats

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Account:
    findings: Findings
    opening: Opening
    sections: Sequence[Section]
    # By anchor, and then by what each answer is about, where a question has several.
    answers: dict[str, dict[str, Answer]]


def account_of(findings: Findings, published: Sequence[Headline] = ()) -> Account:
    sections = [each for each in SECTIONS if each.applies(findings)]
    opening = open_with(findings, published)
    about = "Our own measurements" * opening.published_first
    answers = {each.anchor: {about: answer_of(each, findings)} for each in sections if each.answer}
    return Account(findings, opening, sections, answers)


def answer_of(section: Section, findings: Findings) -> Answer:
    if not (section.answer and findings.strata):
        return Answer(needs="usable measurements")
    answer = section.answer(findings)
    if answer.needs and any(each.in_noise for each in findings.answering):
        return replace(answer, needs=f"{answer.needs}, with readings clear of the meter's noise")
    return replace(answer, of_latency=answer.of_latency or not findings.has_energy)


def analysis_json(account: Account) -> dict[str, Any]:
    findings, opening, evidence = account.findings, account.opening, account.findings.evidence
    document = {
        "format_version": FORMAT_VERSION,
        "simulated": evidence.simulated,
        "headline": opening.headline,
        "summary": opening.summary,
        "cautions": opening.cautions,
        "warnings": findings.warnings,
        "answers": [
            _answers_json(each, account.answers[each.anchor])
            for each in account.sections
            if each.anchor in account.answers
        ],
        "settings": evidence.settings.model_dump(),
        "departures": evidence.departures,
        "conditions": [_stratum_json(each) for each in findings.strata],
        **{key: value for each in account.sections for key, value in each.json(findings).items()},
        "freeze_id": evidence.freeze and evidence.freeze.id,
        "campaigns": {source.name: source.rig for source in evidence.sources},
        "tables": evidence.tables,
        "credit": evidence.credit,
    }
    return dict(jsonable(document))


def _answers_json(section: Section, answers: dict[str, Answer]) -> dict[str, Any]:
    first, *others = (
        {
            "about": about,
            "verdict": answer.verdict,
            "backing": " ".join(answer.backing),
            "caveat": answer.caveat,
            "sentences": dict(answer.details),
        }
        for about, answer in answers.items()
    )
    return {"anchor": section.anchor, "question": section.title, **first, "others": others}


def _stratum_json(stratum: Stratum) -> dict[str, Any]:
    """A stratum with its plain fit's fields at the top, and the primary fit's under `primary`."""
    fields = jsonable(stratum)
    named = {key: fields.pop(key) for key in ("rig", "precision", "outcome")}
    return {**named, **fields.pop("plain"), **fields}


def metrics_json(account: Account) -> dict[str, Any]:
    """The numbers of the report's answers, flat, under names that MLflow accepts."""
    findings = account.findings
    metrics: dict[str, float | None] = {
        "conditions": len(findings.strata),
        "trials": sum(each.n_trials for each in findings.leading),
    }
    for section in account.sections:
        metrics |= section.metrics(findings)
    mark = "simulated." if findings.evidence.simulated else ""
    return {mark + key: value for key, value in jsonable(metrics).items() if value is not None}


def terminal_text(account: Account) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return paragraph(text.replace("−", "-"), indent)  # a terminal may lack it, and drop a sign

    def bullets(items: Iterable[tuple[str, str]]) -> list[str]:
        return [wrapped(f" - {place}: {text}", "   ") for place, text in items]

    lines = [wrapped(text) for text in (account.opening.headline, *account.opening.cautions)]
    for section in account.sections:
        for answer in account.answers.get(section.anchor, {}).values():
            text = " ".join([answer.verdict, *answer.backing]) if answer.verdict else answer.caveat
            lines += ["", section.title, wrapped(f"   {text}", "   ")]
            lines += bullets(answer.details.items())
    if repeated := repeats(account.findings):
        lines += ["", REPEATS, *bullets(repeated)]
    return "\n".join([*lines, ""])
