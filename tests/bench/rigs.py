"""Rigs with short windows, and a folder that stands in for a Raspberry Pi's system files."""

import os
import random
import subprocess
import sys
from pathlib import Path

from opjoule.bench.rigs import METERS, resolve_rig
from opjoule.bench.settings import Host
from opjoule.bench.sim.simulation import VirtualClock
from opjoule.bench.system import System
from opjoule.bench.thresholds import Validity
from opjoule.campaign.doctor import examine
from opjoule.campaign.measure import open_rig, run_campaign
from opjoule.campaign.own_files import own_workloads
from opjoule.campaign.plan import Request
from tests.conftest import ROOT

SHORT_SIM = ["--window", "1", "--set", "idle_s=0.5", "--set", "guard_s=0.1"]
CPUFREQ = "devices/system/cpu/cpu0/cpufreq"


class NoNoise(random.Random):
    def gauss(self, mu, sigma):
        return mu


def quick_host(**changes):
    return resolve_rig("host", {"calibration": False, "window_s": 0.005, "repetitions": 2}, changes)


def quick_sim(**changes):
    short = {"window_s": 1, "idle_s": 0.5, "guard_s": 0.1, "repetitions": 2}
    return resolve_rig("sim-pi4", short, changes)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return folder


def pi_files(folder, **changes):
    cpufreq = {
        "scaling_available_governors": "ondemand performance",
        "scaling_governor": "ondemand",
        "scaling_min_freq": 600000,
        "scaling_max_freq": 1500000,
        "cpuinfo_max_freq": 1800000,
    }
    files = {f"{CPUFREQ}/{name}": text for name, text in (cpufreq | changes).items()}
    return write_files(folder, files | {"class/thermal/thermal_zone0/temp": 51121})


def start_opjoule(*args, env=None, **options):
    """The real command line, left running."""
    return subprocess.Popen(
        [sys.executable, "-m", "opjoule", *map(str, args)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "src"), **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_until_started(process):
    for line in process.stderr:
        if line.startswith(("Starting", "Resuming")):
            return
    raise AssertionError("the campaign never started")


def host_of(rig, system=None, clock=None):
    return Host(rig, system or System(Path("/absent")), clock or VirtualClock(), METERS)


def findings_of(rig, seed=0):
    with open_rig(rig, seed) as instruments:
        return list(examine(instruments, Validity()))


def run_freeze(freeze, rig, folder, seed=7, **request):
    return run_campaign(Request(rig, folder, seed, freeze=freeze, **request))


def run_files(paths, folder, inputs=(), shapes=(), **changes):
    """A short campaign on this computer."""
    workloads, _ = own_workloads(paths, inputs, 1, shapes)
    return run_campaign(Request(quick_host(**changes), folder, 1, workloads=workloads))
