"""A small version of benchmarks/rehearsal.py: real graphs, through both simulated rigs."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.rehearsal import SWITCHED_OFF, pair_results, planted_slope_change, rehearse
from opjoule.analysis.pairs import matched_pairs
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.tables import write_table
from opjoule.graph.profile import profile_file
from opjoule.graph.tflite.builder import Network
from opjoule.records.freeze import PREDICTORS, Artifact, seal_freeze

pytestmark = pytest.mark.slow

SHORT = {"precisions": ["int8"], "repetitions": 3, "window_s": 1, "idle_s": 0.5, "guard_s": 0.1}
# Each family has the same MACs. Additions, which count none, give some more activation bytes.
ADDITIONS = {"std_conv": 0, "light": 1, "middle": 3, "heavy": 8, "heavier": 14, "dw_conv": 20}


@pytest.fixture(scope="module")
def freeze(tmp_path_factory):
    folder = tmp_path_factory.mktemp("freeze")
    (folder / "banks").mkdir()
    np.save(folder / "banks/images.npy", np.ones((2, 16, 16, 3), np.float32))
    artifacts, rows = [], []
    for family, additions in ADDITIONS.items():
        for width in (8, 16):
            described = {"model": f"{family}_{width}", "family": family, "architecture": family}
            described |= {"task": "images", "role": "replicated", "precision": "int8"}
            artifacts.append(Artifact(**described, standin=True))
            net = Network()
            x = net.conv(net.conv(net.input(1, 16, 16, 3), width), width)
            for _ in range(additions):
                x = net.binary("ADD", x, x)
            path = net.write(folder / artifacts[-1].file, net.mean(x))
            rows.append(described | profile_file(path).predictors())
    predictors = pd.DataFrame(rows)
    write_table(predictors, folder / PREDICTORS)
    pairs = matched_pairs(predictors, AnalysisSettings())
    return seal_freeze(
        folder, artifacts=artifacts, pairs=pairs, analysis={}, validity={}, waivers={}
    )


def test_planted_effects_are_found(freeze, tmp_path):
    findings = rehearse(freeze, tmp_path, 0, SHORT)
    assert [each.lead.memory_test.verdict for each in findings.leading] == ["better"] * 2
    (contrast,) = findings.lead_platforms
    assert contrast.verdict == "differs"
    assert contrast.lead.slope == pytest.approx(planted_slope_change(findings), abs=0.02)
    pairs = pair_results(findings)
    assert pairs["verdict"].tolist() == ["different"] * 4
    assert pairs["ratio"].tolist() == pytest.approx(pairs["planted"].tolist(), rel=0.03)


def test_effects_that_are_switched_off_are_not_found(freeze, tmp_path):
    findings = rehearse(freeze, tmp_path, 0, SHORT | {"sim": SWITCHED_OFF})
    verdicts = [each.lead.memory_test.verdict for each in findings.leading]
    assert [*verdicts, findings.lead_platforms[0].verdict] == ["no_evidence"] * 3
    assert pair_results(findings)["verdict"].tolist() == ["equivalent"] * 4
