import pandas as pd
import pytest

from opjoule.analysis.pairs import check_pairs, matched_pairs, screen
from opjoule.analysis.settings import AnalysisSettings
from opjoule.common.errors import OpjouleError
from tests.analysis.corpus import corpus


def test_the_papers_nine_pairs_and_its_two_closest():
    pairs = matched_pairs(corpus(), AnalysisSettings())
    assert len(pairs) == 9
    closest = [
        (p.standard, p.depthwise, round(100 * p.mac_difference, 3)) for p in pairs if p.primary
    ]
    assert closest == [
        ("std_conv_32", "dw_conv_64", 1.074),
        ("kws_std_conv_32", "kws_dw_conv_64", 0.203),
    ]


def test_the_papers_screen():
    increase = screen(corpus(), AnalysisSettings())["byte_access_proxy_increase"]
    assert (len(increase), (increase > 0).sum(), (increase >= 1).sum()) == (35, 35, 32)
    assert (increase.min(), increase.max()) == pytest.approx((0.633, 2.710), abs=0.001)


def test_fp32_artifacts_and_row_order_do_not_change_the_pairs():
    both = pd.concat([corpus().assign(precision="fp32"), corpus()]).sample(frac=1, random_state=0)
    assert matched_pairs(both, AnalysisSettings()) == matched_pairs(corpus(), AnalysisSettings())


def test_a_corpus_without_depthwise_models_has_no_pairs():
    assert matched_pairs(corpus().query("architecture != 'dw_conv'"), AnalysisSettings()) == []


def members(**settings):
    pairs = matched_pairs(corpus(), AnalysisSettings.parse(settings, "params.yaml"))
    return [(pair.standard, pair.depthwise, pair.primary) for pair in pairs]


def test_pairs_are_declared_by_family_or_by_model():
    speech = [("kws_std_conv_32", "kws_dw_conv_64", True)]
    assert members(pairs=[["kws_std_conv", "kws_dw_conv"]], pair_mac_difference=0.01) == speech
    far_apart = [["resnet8", "std_conv_16"], ["dw_conv_64", "std_conv"]]
    assert members(pairs=far_apart) == [
        ("dw_conv_64", "std_conv_32", True),
        ("resnet8", "std_conv_16", True),
    ]
    assert members(pairs=[]) == []


def test_the_keys_of_older_params_and_freezes_give_the_same_pairs():
    assert members(standard_architecture="residual") == members(pairs=[["residual", "dw_conv"]])
    stored = AnalysisSettings().model_dump(mode="json")
    assert list(stored)[:2] == ["standard_architecture", "depthwise_architecture"]
    for settings in (AnalysisSettings(), AnalysisSettings(pairs=[["a", "b"], ["c", "d"]])):
        assert AnalysisSettings.parse(settings.model_dump(mode="json"), "a freeze") == settings


@pytest.mark.parametrize(
    "settings",
    [{"pairs": ["a", "b"]}, {"pairs": [["a"]]}, {"pairs": [], "standard_architecture": "a"}],
)
def test_a_malformed_declaration_is_refused(settings):
    with pytest.raises(OpjouleError, match="pairs"):
        members(**settings)


def test_a_freeze_with_no_pair_says_so_and_a_misspelt_name_stops_it():
    def codes(models, **settings):
        return [
            (each.code, each.fields) for each in check_pairs(models, AnalysisSettings(**settings))
        ]

    assert codes(corpus()) == []
    assert codes(corpus()[:7]) == codes(corpus(), pairs=[]) == [("no_pairs", {})]
    for second in ("kws_dw_conv", "resnet8"):  # of another task, and far from it in MACs
        fields = {"first": "highres_conv", "second": second}
        assert codes(corpus(), pairs=[["highres_conv", second]]) == [("no_pairs", fields)]
    with pytest.raises(OpjouleError, match="names dw_cnv"):
        codes(corpus(), pairs=[["std_conv", "dw_cnv"]])
