"""The sum of a nomogram's points must map to the model's probability."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit, logit

from radscore.reports.figures.nomogram import SCALE_LEFT, SCALE_LENGTH, draw_nomogram, render_nomogram
from radscore.signature.clinical import ClinicalStage, Variable
from radscore.signature.models import BaselineSurvival, Cox, Linear, Sigmoid, Svm
from radscore.signature.schema import Feature
from radscore.signature.scoring import score_features
from radscore.signature.transforms import Log10, Scale, YeoJohnson
from radscore.statistics.nomogram import build_nomogram
from support.errors import raises_error
from support.evidence import FEATURES, create_logistic_signature

CLINICAL_STAGE = ClinicalStage(
    variables=[Variable(name="age", range=(35, 88)), Variable(name="site", levels=["antrum", "body", "cardia"])],
    transforms=[Scale(centre=[0, 60, 0, 0], scale=[1, 10, 1, 1])],
    model=Linear(coefficients=[0.9, -0.4, -0.8, 0.5], intercept=0.2),
)
POSITIVE_FEATURES = [Feature(name=name, range=(0.02, 900)) for name in FEATURES]
LOGISTIC_SIGNATURES = {
    "plain": create_logistic_signature(),
    "low is positive": create_logistic_signature(positive="low", link=Sigmoid(slope=-1.5, intercept=0.4)),
    "nonlinear": create_logistic_signature(transforms=[YeoJohnson(lambdas=[0.2, 1.7])]),
    "logarithms": create_logistic_signature(features=POSITIVE_FEATURES, transforms=[Log10(applies=[True, True])]),
    "steep": create_logistic_signature(model=Linear(coefficients=[9, -6])),
    "weak": create_logistic_signature(model=Linear(coefficients=[0.02, 0.01])),
}


def interpolate_scale(scale, points, link):
    """Return `link` of the probability at `points`. The ticks of `scale` must be linear under `link`."""
    positions, values = zip(*((tick.points, link(float(tick.label))) for tick in scale.ticks), strict=True)
    line, residuals, *_ = np.polyfit(positions, values, 1, full=True)
    assert residuals.sum() < 1e-12
    return np.polyval(line, points)


@pytest.mark.parametrize("signature", LOGISTIC_SIGNATURES.values(), ids=LOGISTIC_SIGNATURES)
def test_tick_sums_match_probability(signature):
    nomogram = build_nomogram(signature)
    assert max(tick.points for scale in nomogram.inputs for tick in scale.ticks) == pytest.approx(100)
    for ticks in product(*(scale.ticks for scale in nomogram.inputs)):
        expected = signature.link.compute_probabilities(signature.radscores([[float(tick.label) for tick in ticks]]))[0]
        total = sum(tick.points for tick in ticks)
        assert expit(interpolate_scale(nomogram.outputs[0], total, logit)) == pytest.approx(expected, abs=1e-9)


def test_clinical_scales_match_formula():
    nomogram = build_nomogram(create_logistic_signature(clinical=CLINICAL_STAGE, score_range=(-2.2, 1.9)))
    for score, age, site in product(*(scale.ticks for scale in nomogram.inputs)):
        effect = {"antrum": 0, "body": -0.8, "cardia": 0.5}[site.label]
        expected = 0.2 + 0.9 * float(score.label) - 0.04 * (float(age.label) - 60) + effect
        assert interpolate_scale(nomogram.outputs[0], score.points + age.points + site.points, logit) == pytest.approx(
            expected
        )


def test_cox_scales_match_survival():
    baseline = BaselineSurvival(times=[12, 36], survival=[0.8, 0.45])
    nomogram = build_nomogram(
        create_logistic_signature(model=Cox(coefficients=[0.5, -0.2], baseline=baseline), link=None)
    )
    assert [scale.name for scale in nomogram.outputs] == ["Survival at 12", "Survival at 36"]
    for first, second in product(*(scale.ticks for scale in nomogram.inputs)):
        hazard = np.exp(0.5 * float(first.label) - 0.2 * float(second.label))
        for scale, baseline_survival in zip(nomogram.outputs, baseline.survival, strict=True):
            actual = interpolate_scale(scale, first.points + second.points, lambda survival: np.log(-np.log(survival)))
            assert np.exp(-np.exp(actual)) == pytest.approx(baseline_survival**hazard)


@pytest.mark.parametrize(("name", "expected"), [("plain", 1.2 - 0.6 - 0.3), ("steep", 9 - 6)])
def test_label_positions_match_model(name, expected):
    figure = draw_nomogram(build_nomogram(LOGISTIC_SIGNATURES[name]))
    rows = {}
    for text in figure.axes[0].texts:
        x, y = text.get_position()
        if x >= SCALE_LEFT:
            rows.setdefault(round(y, 6), {})[float(text.get_text().replace("−", "-"))] = x
    points, first, second, total, probability = rows.values()
    assert points[100] - points[0] == pytest.approx(SCALE_LENGTH)
    point_sum = sum(np.interp(x, list(points.values()), list(points)) for x in (first[1], second[1.0]))
    position = np.interp(point_sum, list(total), list(total.values()))
    actual = np.interp(position, sorted(probability.values()), logit(sorted(probability)))
    assert actual == pytest.approx(expected)


def test_patient_marks_sum_to_probability():
    signature = create_logistic_signature(clinical=CLINICAL_STAGE, score_range=(-1, 1))
    result = score_features(signature, dict(zip(FEATURES, [2.5, -1], strict=True)), {"age": "71", "site": "Cardia"})
    nomogram = build_nomogram(signature, result)
    assert [scale.mark.label for scale in nomogram.inputs] == ["3.3", "71", "cardia"]
    assert all(0 <= scale.mark.points <= 100 for scale in nomogram.inputs)
    assert sum(scale.mark.points for scale in nomogram.inputs) == pytest.approx(nomogram.total.mark.points)
    assert expit(interpolate_scale(nomogram.outputs[0], nomogram.total.mark.points, logit)) == pytest.approx(
        result.probability
    )
    assert f">{result.probability:.3f}<".encode() in render_nomogram(signature, result).svg


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"model": Svm(support_vectors=[[0, 1]], dual_coefficients=[1], intercept=0)}, "nomogram_unsupported_model"),
        ({"link": None}, "nomogram_unsupported_model"),
        ({"model": Linear(coefficients=[0, 0])}, "constant_score"),
        ({"model": Cox(coefficients=[1, 1]), "link": None}, "no_baseline_survival"),
        ({"features": [Feature(name=name) for name in FEATURES]}, "nomogram_missing_range"),
    ],
)
def test_unsupported_signature_raises(changes, code):
    with raises_error(code):
        build_nomogram(create_logistic_signature(**changes))
