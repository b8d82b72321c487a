"""Does the rehearsal find what was planted in the simulated rigs, and only that?

Runs whole campaigns on sim-pi4 and sim-esp32s3 twice: as they ship, and with the activation cost
and the platform difference switched off. Every number here is simulated.

    python -m benchmarks.rehearsal [FREEZE] [--seed 2026]
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opjoule.analysis.findings import Findings, analyse
from opjoule.analysis.from_campaigns import gather
from opjoule.analysis.questions.q1_macs import track
from opjoule.analysis.scope import Scope
from opjoule.bench.rigs import resolve_rig
from opjoule.campaign.measure import run_campaign
from opjoule.campaign.plan import Request
from opjoule.common.tables import read_own_table
from opjoule.records.freeze import Freeze, open_freeze

RIGS = ("sim-pi4", "sim-esp32s3")
# Energy proportional to MACs on both rigs. The scatter left is too small to separate a pair.
SWITCHED_OFF = {
    "activation_byte_j": 0,
    "inference_j": 0,
    "mac_exponent": 1,
    "family_scatter": 0.01,
    "model_scatter": 0.01,
}


def rehearse(freeze: Freeze, folder: Path, seed: int, changes: Mapping[str, Any]) -> Findings:
    rigs = [resolve_rig(name, changes) for name in RIGS]
    campaigns = [run_campaign(Request(rig, folder, seed, freeze=freeze)) for rig in rigs]
    return analyse(gather(campaigns, freeze, simulated=True))


def planted_energies(findings: Findings) -> dict[str, pd.Series]:
    """By rig, then by INT8 model. The analysis never reads these."""
    return {
        source.rig: read_own_table(source.campaign.folder / "truth.csv")
        .query("precision == 'int8'")
        .set_index("model")["energy_j"]
        for source in findings.evidence.sources
    }


def planted_slope_change(findings: Findings) -> float | None:
    (contrast,), planted = findings.lead_platforms, planted_energies(findings)
    log_ratios = np.log(planted[contrast.second] / planted[contrast.first])
    rows = contrast.rows.assign(log_value=contrast.rows["model"].map(log_ratios))
    return track(Scope.primary(rows) or Scope(rows), "macs", 0.95).slope


def pair_results(findings: Findings) -> pd.DataFrame:
    """Each measured pair's verdict, its ratio, and the ratio that was planted."""
    planted = planted_energies(findings)
    return pd.DataFrame(
        {
            "verdict": pair.verdict,
            "ratio": pair.ratio,
            "planted": planted[pair.rig][pair.depthwise]
            / planted[pair.rig][pair.standard]
            / pair.mac_ratio,
        }
        for pair in findings.pairs
        if pair.outcome == "energy_j" and pair.ratio is not None
    )


def show(findings: Findings, expected: str) -> None:
    settings = {s.rig: s.campaign.manifest.rig_settings["sim"] for s in findings.evidence.sources}
    for each in findings.leading:
        test, costs = each.lead.memory_test, each.lead.additive
        assert costs and test.gain_ci
        print(
            f"  activation cost, {each.rig} {each.precision}: {test.verdict} ({expected}), gain "
            f"{test.gain_ci[0]:.3f} to {test.gain_ci[1]:.3f}, one-sided p {test.p_one_sided:.3f}; "
            f"{costs.per_activation_byte * 1e9:.2f} nJ a byte (claimed: {costs.byte_cost_shown}), "
            f"planted {settings[each.rig]['activation_byte_j'] * 1e9:g}"
        )
    (contrast,) = findings.lead_platforms
    low, high = contrast.lead.slope_ci or (np.nan, np.nan)
    print(
        f"  platform: {contrast.verdict} ({expected}), slope change {contrast.lead.slope:.3f} "
        f"({low:.3f} to {high:.3f}), planted {planted_slope_change(findings):.3f}"
    )
    pairs = pair_results(findings)
    print(
        f"  pairs: {pairs['verdict'].value_counts().to_dict()} ({expected}); ratios "
        f"{pairs['ratio'].min():.2f} to {pairs['ratio'].max():.2f}, at most "
        f"{(pairs['ratio'] / pairs['planted'] - 1).abs().max():.2%} from those planted"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("freeze", nargs="?", type=Path, default=Path("artifacts/freeze"))
    parser.add_argument("--seed", type=int, default=2026, help="the default study's")
    args = parser.parse_args()
    freeze = open_freeze(args.freeze)
    for name, changes, expected in [
        ("planted", {}, "planted"),
        ("switched off", {"sim": SWITCHED_OFF}, "not planted"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            findings = rehearse(freeze, Path(folder), args.seed, changes)
            print(f"Simulated, effects {name}")
            show(findings, expected)


if __name__ == "__main__":
    main()
