import numpy as np
import pytest

from radscore.core.notices import Notice
from radscore.signature.schema import Signature
from radscore.signature.scoring import score_features, score_rows

NAMES = [f"f{number}" for number in range(30)]
WEIGHTS = np.random.default_rng(0).normal(size=30)


def test_rows_score_and_fail_independently():
    signature = Signature(
        name="synthetic",
        features=[{"name": name} for name in NAMES],
        model={"kind": "linear", "coefficients": WEIGHTS.tolist()},
        clinical={"variables": [{"name": "age"}], "model": {"kind": "linear", "coefficients": [1, 0.1]}},
        link={"kind": "sigmoid"},
        cutoff=5,
    )
    matrix = np.random.default_rng(1).normal(size=(41, 30))
    clinical = [{"age": 30.0 + row} for row in range(41)]
    matrix[7, 3], clinical[40] = np.nan, {"age": None}
    scored = score_rows(signature, matrix, clinical, [Notice("doubtful", "Doubtful."), *[None] * 40])

    refused = {row: result.code for row, result in enumerate(scored) if isinstance(result, Notice)}
    assert refused == {7: "feature_value_invalid", 40: "clinical_value_missing"}
    assert (scored[0].group, scored[0].withheld.code) == (None, "doubtful")
    for row in set(range(1, 41)) - set(refused):
        alone = score_features(signature, dict(zip(NAMES, matrix[row], strict=True)), clinical[row])
        assert scored[row] == alone.model_copy(update={"contributions": {}, "additive": False, "baseline": None})
        assert alone.radscore == pytest.approx(matrix[row] @ WEIGHTS + 0.1 * (30 + row))
