"""Tables whose units, groups or files could turn into a confident wrong number."""

import shutil

import numpy as np
import pytest

from opjoule.analysis.from_tables import read_tables
from opjoule.api.analyzing import analyze
from opjoule.common.errors import OpjouleError
from opjoule.graph.profile import profile_file
from tests.conftest import ROOT
from tests.costs import planted

pytestmark = pytest.mark.slow

MODELS = [(f"{f}{n}", f, 10**6 * 2**n * (i + 2)) for i, f in enumerate("abcd") for n in range(4)]
FILES = ROOT / "tests/fixtures/v1/freeze/models"


@pytest.fixture
def read(tmp_path):
    def read(lines, names=None, **options):
        (tmp_path / "table.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        (evidence,) = read_tables([tmp_path / "table.csv"], names, **options)
        return evidence

    return read


@pytest.mark.parametrize(
    ("heading", "cells", "names", "units"),
    [
        ("MACs (M),Energy (nJ)", "2.74,3000000", {}, {}),
        ("MMACs,energy_mj", "2.74,3", {}, {}),
        ("GFLOPs,Energy [mWs]", "0.00548,3", {}, {}),
        ("macs_k,Energy (mJ/inference)", "2740,3", {}, {}),
        ("MACs (×10⁶),Energy in millijoules", "2.74,3", {}, {}),
        ("macs,MACs (M),energy_mj", "2740000,2.7,3", {}, {}),
        ("macs,energy", "2.74M,3 mJ", {}, {}),
        ("macs,units,energy,unit", "2740000,128,3,mJ", {}, {}),
        (
            "Ops (millions),E (mean)",
            "2.74,3",
            {"macs": "Ops (millions)", "energy_mj": "E (mean)"},
            {},
        ),
        ("macs,E (µWh)", f"2740000,{3000 / 3600}", {"energy": "E (µWh)"}, {}),
        ("macs,energy", "2.74,3000", {}, {"macs": "M", "energy": "µJ"}),
        ("macs,Energy (ÂµJ)", "2740000,3000", {"energy_j": "Energy (ÂµJ)"}, {"energy_j": "uJ"}),
        ("macs,energy_mj,Latency (cycles)", "2740000,3,9", {}, {}),
    ],
)
def test_units_and_multipliers_are_read(read, heading, cells, names, units):
    evidence = read([f"model,family,{heading}", f"a,x,{cells}"], names, units=units)
    assert evidence.models["macs"].tolist() == [2_740_000]
    assert evidence.trials["energy_j"].tolist() == [pytest.approx(3e-3)]
    assert evidence.warnings == []


@pytest.mark.parametrize(
    "heading", ["Energy (ÂµJ)", "Energy (?J)", "energy_\ufffdJ", "E (kcal)", "J per 100 runs"]
)
def test_a_unit_that_cannot_be_read_is_a_stop(read, heading):
    lines = [f"model,family,macs,{heading}", "a,x,1000000,3"]
    with pytest.raises(OpjouleError, match="--unit energy=uJ"):
        read(lines, {"energy_j": heading})
    with pytest.raises(OpjouleError, match="--unit energy="):
        read(lines)


def test_a_fraction_of_a_mac_is_a_stop(read):
    with pytest.raises(OpjouleError, match="--unit macs=M"):
        read(["model,family,macs,energy_mj", "a,x,2.74,3"])


@pytest.mark.parametrize(
    ("heading", "cells", "warning"),
    [
        ("macs,energy_mj", "300,3000", "10.0 mJ per MAC"),
        ("macs,energy_j,latency_ms", "1e9,160,10", "16,000 W"),
        ("macs,energy_mj,latency_ms,Power (mW)", "1e6,20,10,2", "1e+03 times 'power (mw)'"),
        ("macs,flops,energy_mj", "1e6,2,3", "flops are 2e-06 times"),
    ],
)
def test_an_implausible_figure_draws_a_warning(read, heading, cells, warning):
    assert warning in read([f"model,family,{heading}", f"a,x,{cells}"]).warnings[0]


def grouped(column, factors, seed=0, noise=0.03, repeats=1):
    """1 nJ a MAC, times each group's factor, which may depend on the family and the MACs."""
    scatter = iter(np.random.default_rng(seed).lognormal(0, noise, 1000))
    return [f"model,family,macs,energy_j,{column}"] + [
        f"{model},{family},{macs},{1e-9 * macs * factor(family, macs) * next(scatter)},{k}"
        for model, family, macs in MODELS
        for k, factor in factors.items()
        for _ in range(repeats)
    ]


def same(family, macs):
    return 1


@pytest.mark.parametrize(
    ("column", "other", "repeats"),
    [
        ("cpu", lambda family, macs: 3, 1),
        ("MHz", lambda family, macs: 1.2, 1),
        ("run", lambda family, macs: 3, 1),
        ("threads", lambda family, macs: (macs / 1e7) ** -0.5, 1),
        ("delegate", lambda family, macs: 2 if family in "ad" else 0.5, 3),
    ],
)
def test_groups_are_never_blended_whatever_their_heading(read, column, other, repeats):
    lines = grouped(column, {"1": same, "4": other}, repeats=repeats)
    with pytest.raises(
        OpjouleError, match=f"(?i)--where {column}=1.*--pool {column}.*--column rig"
    ):
        read(lines)
    kept = read(lines, where={column: "1.0"}).values("energy_j")
    assert np.exp(kept["log_value"]).tolist() == pytest.approx(kept["macs"] * 1e-9, rel=0.1)
    assert len(read(lines, pool=[column]).trials) == len(lines) - 1
    assert set(read(lines, {"rig": column}).trials["rig"]) == {"1", "4"}


@pytest.mark.parametrize("noise", [0, 0.02, 0.4])
def test_repeats_are_not_taken_for_groups(read, noise):
    for seed in range(3):
        lines = grouped("attempt", dict.fromkeys("123", same), seed, noise, repeats=seed + 1)
        assert read(lines).warnings == []


def test_a_run_that_is_a_little_slower_is_said_and_still_counts(read):
    evidence = read(grouped("run", {"1": lambda *_: 1.15, "2": same}))
    assert "read as repeats" in evidence.warnings[0]


def test_groups_that_share_no_model_stop_under_any_heading(read):
    def lines(column):
        return [f"model,family,macs,energy_j,{column}"] + [
            f"{model},{family},{macs},{1e-9 * macs * (1, 3)[n % 2]},{('plain', 'odd')[n % 2]}"
            for n, (model, family, macs) in enumerate(MODELS)
        ]

    assert len(read(lines("cpu"), pool=["cpu"]).models) == len(MODELS)
    for heading in ("cpu", "board"):
        with pytest.raises(OpjouleError, match=f"--column rig={heading}"):
            read(lines(heading))


def test_where_lists_the_values_that_exist(read):
    with pytest.raises(OpjouleError, match="cpu holds 'pi4', 'esp32'"):
        read(grouped("cpu", {"pi4": same, "esp32": same}), where={"cpu": ["PI4", "pi5"]})


@pytest.mark.parametrize(
    ("cells", "precisions"), [("0.93 0.91", 1), ("93% 91.5%", 1), ("8 32", 2), ("int8 FP32", 2)]
)
def test_a_score_named_precision_does_not_split_the_table(read, cells, precisions):
    rows = [f"m{n},x,1e6,1,{cell}" for n, cell in enumerate(cells.split())]
    evidence = read(["model,family,macs,energy_mj,Precision", *rows])
    assert evidence.models["precision"].nunique() == precisions


def test_files_give_the_names_counts_and_operators(read, tmp_path):
    shutil.copytree(FILES, tmp_path / "models")
    paths = sorted(FILES.iterdir())
    rows = [f"models\\{path.name},{path.name[4:9]},{n + 1}" for n, path in enumerate(paths)]
    evidence = read(["file,family,energy_mj", *rows, rows[0], "absent.tflite,,1"])
    models = evidence.models.set_index(["model", "precision"])
    for path in paths:
        key, profile = tuple(path.stem.split(".")), profile_file(path)
        assert models["activation_bytes"][key] == profile.totals["activation_bytes"]
        own = evidence.operators.query("model == @key[0] and precision == @key[1]")
        assert own["macs"].tolist() == [step.macs for step in profile.steps]
    assert [each.reason for each in evidence.left_out] == ["no family"]


def test_different_files_of_one_name_stay_apart(read, tmp_path):
    for folder, path in zip("ab", sorted(FILES.glob("*.int8.tflite")), strict=False):
        (tmp_path / folder).mkdir()
        shutil.copy(path, tmp_path / folder / "model.tflite")
    evidence = read(["file,family,latency_ms", "a/model.tflite,x,1", "b/model.tflite,x,2"])
    assert evidence.models["model"].tolist() == ["a/model", "b/model"]


def test_a_missing_or_unreadable_file_is_named_with_its_line(read):
    with pytest.raises(OpjouleError, match=r"(?s)line 2: .*absent.tflite.*line 3: .*table.csv"):
        read(["file,family,energy_mj", "absent.tflite,x,1", "table.csv,x,1"])


def test_a_file_column_beside_counts_may_name_logs(read):
    assert read(["model,family,macs,energy_mj,file", "a,x,1e6,1,a.log"]).operators.empty


def test_the_per_operator_model_is_scored_on_a_table_of_files(tmp_path):
    rows = []
    for design in range(6):
        for width in (4, 8, 12):
            planted.network(path := tmp_path / f"{design}_{width}.tflite", design, width)
            rows.append(f"{path.name},d{design},{20 + profile_file(path).totals['macs'] / 1e3}")
    (tmp_path / "table.csv").write_text("\n".join(["file,family,energy_uj", *rows]) + "\n")
    result = analyze(str(tmp_path / "table.csv"))
    assert result.report is None
    assert result.conditions[0]["held_out"]["per_operator"]["error"] < 0.05


@pytest.mark.parametrize(
    ("ours", "heading"),
    [("energy", "inf/J"), ("energy", "Inferences per mJ"), ("latency", "Speed (images/s)")],
)
def test_a_rate_is_not_read_as_its_reciprocal(read, ours, heading):
    with pytest.raises(OpjouleError, match="cannot be read"):
        read([f"model,family,macs,{heading}", "a,x,1e6,3"], {ours: heading})


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Energy (mJ/inf.)", "3"), ("Energy per image/mJ", "3.0 ± 0.2"), ("E", "3 +/- 0.2 mJ")],
)
def test_a_papers_abbreviations_and_spreads_are_read(read, heading, cell):
    evidence = read(
        [f"model,family,MACs (Mio.),{heading}", f"a,x,2.74,{cell}"], {"energy": heading}
    )
    assert evidence.models["macs"].tolist() == [2_740_000]
    assert evidence.trials["energy_j"].tolist() == [pytest.approx(3e-3)]


@pytest.mark.parametrize(
    "cells", ["0.93 ± 0.01|0.91 ± 0.02", "n/a|n/a|n/a|0.91|0.85", "int8|INT-8|Int 8"]
)
def test_scores_with_spreads_or_gaps_and_spellings_of_one_precision_split_nothing(read, cells):
    rows = [f"m{n},x,1e6,1,{cell}" for n, cell in enumerate(cells.split("|"))]
    assert read(["model,family,macs,energy_mj,Precision", *rows]).models["precision"].nunique() == 1


def test_each_trials_measured_power_is_no_setting_but_a_power_limit_is(read):
    powers_w = iter(np.random.default_rng(0).normal(1, 0.12, 100))
    rows = [
        f"{model},{family},{macs},{1e-9 * macs * (power_w := next(powers_w))},{power_w:.1f}"
        for model, family, macs in MODELS * 3
    ]
    assert read(["model,family,macs,energy_j,power_w", *rows]).warnings == []
    limits = {watts: lambda *_, watts=watts: watts for watts in range(5, 10)}
    with pytest.raises(OpjouleError, match="--where power_w=5"):
        read(grouped("power_w", limits))


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_follows_the_family_warns_only_if_its_groups_stand_apart(read, seed):
    def warnings(labels, factors):
        scatter = iter(np.random.default_rng(seed).lognormal(0, 0.1, len(MODELS)))
        label, factor = (dict(zip("abcd", each, strict=True)) for each in (labels, factors))
        rows = [
            f"{m},{f},{x},{1e-9 * x * factor[f] * next(scatter)},{label[f]}" for m, f, x in MODELS
        ]
        return read(["model,family,macs,energy_j,threads", *rows]).warnings

    (warning,) = warnings("1414", (8, 1, 6, 1.2))
    assert "follows the family" in warning and "--column rig=threads" in warning
    assert warnings("1144", (8, 1, 6, 1.2)) == []
    assert warnings("1234", (8, 1, 6, 1.2)) == []
