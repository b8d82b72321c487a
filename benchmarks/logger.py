"""The logger must catch 99.9% of conversions in real time, on under 10% of a core.

The real logger process polls the simulated chip, whose transfers block for as long as they would
at 100 kHz. Its CPU time includes the chip's arithmetic. The best of three runs counts, and the
machine should be otherwise idle. Needs Linux.

    python -m benchmarks.logger
"""

import argparse
import os
import random
import time
from contextlib import closing
from pathlib import Path

from opjoule.bench.instruments import Instruments
from opjoule.bench.meters.i2c import ChipSensor
from opjoule.bench.meters.logger import LoggedMeter
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.monitors import SimulatedIna226
from opjoule.bench.sim.simulation import Circuit

RIG = resolve_rig("sim-pi4", {"sim": {"drift_a_per_s": 0}})


def real_time_chip() -> SimulatedIna226:
    noise = random.Random(0)
    return SimulatedIna226(time, Circuit(RIG.sim, noise).sense, RIG.meter.shunt_ohm, RIG.sim, noise)


def logger_cpu_s() -> float:
    (logger,) = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    fields = Path(f"/proc/{logger}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    from benchmarks.logger import real_time_chip  # by a name that the logger can import too

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds = parser.parse_args().seconds
    period_s = RIG.meter.period_s * RIG.sim.conversion_stretch
    runs = []
    sensor = ChipSensor(RIG.meter, Instruments(RIG).host, real_time_chip, RIG.meter.poll_s)
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    with closing(LoggedMeter(sensor, max(os.sched_getaffinity(0)))) as meter:
        record = Instruments(RIG, meter).record
        record(0.1)
        for _ in range(3):
            before_s = logger_cpu_s()
            time_s = record(seconds).time_s
            load = (logger_cpu_s() - before_s) / seconds
            conversions = round((time_s[-1] - time_s[0]) / period_s) + 1
            runs.append((len(time_s) / conversions, load))
            print(f"caught {len(time_s):,} of {conversions:,} on {load:.1%} of a core", flush=True)
    caught, load = max(runs, key=lambda run: run[0])
    print(f"best: {caught:.2%} caught (target 99.9%) on {load:.1%} of a core (target under 10%)")


if __name__ == "__main__":
    main()
