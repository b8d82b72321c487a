"""`opjoule fit --log`, on logs in the forms that TFLite Micro's MicroProfiler prints."""

import pytest

import opjoule
from opjoule.cli import main
from tests.costs.planted import DEPTHWISE, SMALL, STANDARD, network

M4 = {"board": "cortex-m4", "clock_mhz": 80}
SLOWER = {"DEPTHWISE_CONV_2D": 2.4}  # and every other operator by USUAL
USUAL = 1.2


def true_times_s(model):
    rows = opjoule.predict(model, **M4, per_op=True).operators
    return [(r["operator"], r["latency_s"] * SLOWER.get(r["operator"], USUAL)) for r in rows]


@pytest.fixture(scope="module")
def times_s():
    return true_times_s(DEPTHWISE)


def text(times_s, tick_hz=80e6):
    return [f"{tag} took {int(s * tick_hz)} ticks ({int(1e3 * s)} ms)." for tag, s in times_s]


def csv(times_s, tick_hz=80e6):
    rows = [f"{at},{tag},{int(s * tick_hz)}" for at, (tag, s) in enumerate(times_s)]
    return ['"Event","Tag","Ticks"', *rows]


def totals(times_s):
    ticks = {tag: int(80e6 * sum(s for own, s in times_s if own == tag)) for tag, _ in times_s}
    return [
        '"Unique Tag","Total ticks across all events with that tag."',
        *(f"{tag}, {count}" for tag, count in ticks.items()),
        f'"total number of ticks", {sum(ticks.values())}',
    ]


def fitted(folder, lines, model=DEPTHWISE, ending="\n", **options):
    (folder / "log.txt").write_bytes(ending.join(lines).encode("latin-1"))
    return opjoule.fit(log={model: folder / "log.txt"}, **M4, **options)


FORMS = {
    "text": text,
    "text in microseconds": lambda times: text(times, 1e6),
    "text from a timer of its own": lambda times: text(times, 32768),
    "text with no milliseconds": lambda times: [x.split("(")[0] + "(0 ms)." for x in text(times)],
    "csv": csv,
    "csv in microseconds": lambda times: csv(times, 1e6),
    "totals": totals,
    "all three": lambda times: text(times) + csv(times) + totals(times),
    "a serial monitor's": lambda times: [
        *("\xff\xfe boot", "Invoke took 99 ticks (0 ms)."),
        *(f"12:00:01.250 -> \x1b[0;32m{line}" for line in (text(times) * 4)[5:-3]),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_refines_the_kernels_that_it_covers(tmp_path, times_s, form):
    costs = fitted(tmp_path, FORMS[form](times_s), ending="\r\n")
    own = opjoule.predict(DEPTHWISE, source=costs)
    assert own.basis == "measured"
    assert own.latency_s == pytest.approx(sum(s for _, s in times_s), rel=0.01)
    for other in (STANDARD, network(tmp_path / "other.tflite", design=3, width=32)):
        true_s = sum(s for _, s in true_times_s(other))
        assert opjoule.predict(other, source=costs).latency_s == pytest.approx(true_s, rel=0.1)


def test_one_slow_inference_among_several_does_not_count(tmp_path, times_s):
    cold = [(tag, 3 * s) for tag, s in times_s]
    costs = fitted(tmp_path, csv(cold) + 2 * csv(times_s))
    true_s = sum(s for _, s in times_s)
    assert opjoule.predict(DEPTHWISE, source=costs).latency_s == pytest.approx(true_s, rel=1e-3)


@pytest.mark.parametrize(("ran", "named"), [(STANDARD, SMALL), (SMALL, STANDARD)])
def test_the_log_of_the_same_design_at_another_width_stops(tmp_path, ran, named):
    with pytest.raises(opjoule.OpjouleError, match=r"another model.*times the channels"):
        fitted(tmp_path, text(true_times_s(ran)), named)


def test_the_log_of_a_slow_build_only_draws_a_warning(tmp_path, caplog):
    fitted(tmp_path, text(true_times_s(SMALL)), SMALL)
    assert not caplog.records
    fitted(tmp_path, text([(tag, 2.5 * s) for tag, s in true_times_s(SMALL)]), SMALL)
    assert "log of this very file" in caplog.text


def test_ticks_of_an_unknown_length_need_their_rate(tmp_path, times_s):
    with pytest.raises(opjoule.OpjouleError, match="--tick-hz"):
        fitted(tmp_path, csv(times_s, 1000))
    costs = fitted(tmp_path, csv(times_s, 1000), tick_hz=1000)
    true_s = sum(s for _, s in times_s)
    assert opjoule.predict(DEPTHWISE, source=costs).latency_s == pytest.approx(true_s, rel=0.03)


@pytest.mark.parametrize(
    ("lines", "model", "words"),
    [
        (text, SMALL, "another model.*event 1 is DEPTHWISE_CONV_2D"),
        (totals, SMALL, "another model.*only one of them has DEPTHWISE_CONV_2D"),
        (lambda times: csv(times[:-2]), DEPTHWISE, "another model.*11 events, for 13 layers"),
        (lambda times: csv([*times, times[0]]), DEPTHWISE, "another model.*14 events"),
        (lambda times: text([(t, 20 * s) for t, s in times]), DEPTHWISE, "over 10 times"),
        (
            lambda times: text([*times[:2], ("CONV_2D", 0.5), *times[3:]]),
            DEPTHWISE,
            "another model.*run one kernel",
        ),
        (lambda times: text(times, 48e6), DEPTHWISE, "about 48.*MHz.*--clock-mhz"),
        (lambda times: text(times, 0), DEPTHWISE, "counts no time"),
        (lambda times: ["hello"], DEPTHWISE, "holds no events"),
    ],
)
def test_a_wrong_log_stops_with_the_cause(tmp_path, times_s, lines, model, words):
    with pytest.raises(opjoule.OpjouleError, match=words):
        fitted(tmp_path, lines(times_s), model, out=tmp_path / "costs.json")
    assert not (tmp_path / "costs.json").exists()


def test_the_command_saves_what_the_function_gives(tmp_path, times_s, capsys):
    fitted(tmp_path, csv(times_s), out=tmp_path / "api.json")
    log, out = f"{DEPTHWISE}={tmp_path / 'log.txt'}", str(tmp_path / "cli.json")
    assert (
        main(["fit", "--board", "cortex-m4", "--clock-mhz", "80", "--log", log, "--out", out]) == 0
    )
    assert (tmp_path / "cli.json").read_text() == (tmp_path / "api.json").read_text()
    assert "a tick of 12.5 ns" in capsys.readouterr().out
    for flags, words in (([], "--board"), (["--board", "pi4"], "no microcontroller")):
        assert main(["fit", "--log", log, "--out", out, *flags]) == 1
        assert words in capsys.readouterr().err
