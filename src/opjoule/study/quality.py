"""The stage that holds every test score against the criteria in params.yaml."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from opjoule.common.files import read_json
from opjoule.common.tables import write_table
from opjoule.datasets.splits import load_split
from opjoule.datasets.tasks import Task
from opjoule.study.corpus import is_standin, models, task_definition
from opjoule.study.layout import Study
from opjoule.study.params import Params, QualityCriteria

QUALITY = "quality.csv"
_ENDS = ("low", "high")  # of the primary metric's interval


def judge_corpus(study: Study, params: Params) -> None:
    rows = []
    tasks = {task: task_definition(study, task) for task in params.tasks}
    sizes = {task: _test_size(study, task) for task in params.tasks}
    for member in models(study, params):
        task = member.task
        identity = {"model": member.name, "family": member.family, "task": task}
        waived = (member.name, member.replicate_of, member.family)
        waiver = next((params.waivers[name] for name in waived if name in params.waivers), None)
        scored = read_json(study.scores(member.name))
        notes = {"standin": is_standin(study, task), "waiver": waiver}
        for row in judge(tasks[task], scored["scores"], params.current.quality):
            tested = {"sha256": scored["sha256"][row["stage"]]} | sizes[task]
            interval = {end: row.pop(end, None) for end in _ENDS}
            rows.append(identity | row | notes | tested | interval)
    write_table(pd.DataFrame(rows).astype({"n_subjects": "Int64"}), study.reports / QUALITY)


def _test_size(study: Study, task: str) -> dict[str, int | None]:
    examples = load_split(study.splits(task), "test").examples
    subjects = len(set(examples.subjects)) if examples.subjects else None
    return {"n_examples": len(examples.ids), "n_subjects": subjects}


def judge(
    task: Task, scores: dict[str, dict[str, float]], criteria: QualityCriteria
) -> Iterator[dict[str, Any]]:
    """A row for each stage and metric. Only the task's primary metric is judged."""
    primary, floor = task.metric, criteria.floors[task.name]
    for stage, metrics in scores.items():
        misses = []
        if not metrics[primary] > floor:
            misses.append(f"{primary} {metrics[primary]:.3f} does not beat the floor of {floor}")
        if stage == "int8" and "fp32" in scores:
            # Rounded, so that a loss exactly at the limit is not pushed over it by float error.
            loss = round(scores["fp32"][primary] - metrics[primary], 9)
            if loss > criteria.max_int8_loss:
                misses.append(f"loses {loss:.3f} to FP32, over {criteria.max_int8_loss}")
        verdict = {"floor": floor, "passed": not misses, "miss": "; ".join(misses)}
        values = dict(metrics)
        verdict |= {end: values.pop(key) for end in _ENDS if (key := f"{primary}_{end}") in values}
        for metric, value in values.items():
            row = {"stage": stage, "metric": metric, "value": value, "primary": metric == primary}
            yield row | verdict if metric == primary else row
