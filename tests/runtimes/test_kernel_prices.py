"""The shipped prices are current, and hold their errors on what they were not fitted on."""

import pytest

from benchmarks import kernel_errors
from benchmarks.fit_kernel_prices import fit_prices, layer_samples
from opjoule.runtimes.prices import Price, fitted_prices


def test_the_shipped_prices_give_what_a_new_fit_gives():
    """Totals are compared, as solvers may share a price otherwise between like amounts."""
    refit = "run python -m benchmarks.fit_kernel_prices"
    fresh, shipped = fit_prices(layer_samples()), fitted_prices()
    for core, kernels in fresh.items():
        assert kernels.keys() == shipped[core].keys(), refit
        for name in kernels.keys() & {"pace", "interpreter"}:
            for amount, price in kernels[name].items():
                assert shipped[core][name][amount] == pytest.approx(price, rel=2e-3), refit
    for sample in layer_samples():
        amounts = {**sample.amounts, "flash_word": sample.flash_words}
        old, new = (prices[sample.core][sample.kernel] for prices in (shipped, fresh))
        for count in range(len(Price._fields)):
            gap = sum(
                trips * (old.get(name, Price(0))[count] - new.get(name, Price(0))[count])
                for name, trips in amounts.items()
            )
            assert abs(gap) < 2e-3 * sample.counts.cycles, refit


@pytest.mark.slow
def test_held_out_layers():
    scores = kernel_errors.held_out_layers()
    assert len(scores) == 8
    for (core, _, precision), score in scores.items():
        tight = precision == "INT8" and core != "cortex-m0plus"
        assert score.kernels.median <= (0.03 if tight else 0.05)
        assert score.kernels.p90 <= 0.08
        assert score.macs_alone.median > 10 * score.kernels.median


@pytest.mark.parametrize("core", kernel_errors.CORES)
def test_the_studys_models(core):
    errors = kernel_errors.whole_models(core, "study").kernels
    assert errors.cases == 43
    assert errors.median <= 0.03 and errors.worst <= 0.10


def test_the_studys_models_with_their_misses():
    assert kernel_errors.with_flash_accelerator("study").worst <= 0.10
    assert kernel_errors.with_cache("misses_32k_32b", 425).worst <= 0.10


@pytest.mark.slow
def test_the_savings_of_hints_are_near_the_emulated_ones():
    for label, savings in kernel_errors.hint_savings().items():
        assert len(savings) >= 5, label
        assert max(abs(predicted - emulated) for predicted, emulated in savings) < 0.02, label
