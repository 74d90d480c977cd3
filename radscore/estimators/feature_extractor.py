"""Feature extraction as the first step of a scikit-learn pipeline."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from radscore.cohort.cohort import read_cohort
from radscore.cohort.extraction import extract_feature_table
from radscore.core.errors import RadscoreError
from radscore.core.executor import configure_parallelism
from radscore.features.protocol import Protocol
from radscore.features.protocol_options import configure_protocol

_INPUT_COLUMNS = ("image", "mask", "segment", "brain_mask", "modality", "series")


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Transform the paths of images and masks into a DataFrame of features.

    The transformer has no data-dependent state. Features are cached, so cross-validation extracts each case once.

    Parameters
    ----------
    protocol : str, path, dict or Protocol
        A bundled name, a protocol or PyRadiomics parameter file, or PyRadiomics parameters. The features that it marks
        as `not_for_training` are excluded.
    engine : {"kernels", "pyradiomics"}, optional
        The feature computation engine.
    n_jobs : int
        The number of processes, or -1 for one on each core.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> model = make_pipeline(radscore.FeatureExtractor("ct"), radscore.RecipeClassifier("gastric-msi"))
    >>> cross_val_score(model, cohort[["image", "mask"]], cohort["msi"], scoring="roc_auc")  # doctest: +SKIP
    """

    def __init__(
        self, protocol: Protocol | Path | str | dict[str, Any] = "ct", engine: str | None = None, n_jobs: int = 1
    ) -> None:
        self.protocol = protocol
        self.engine = engine
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the protocol. `X` and `y` are not used."""
        self.protocol_ = configure_protocol(self.protocol)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """Extract the features of each row of `X`: a DataFrame with `image` and `mask`, or pairs of paths.

        Raise `RadscoreError` if extraction fails for any row.
        """
        rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(list(X), columns=["image", "mask"])
        inputs = rows[[column for column in rows if str(column).casefold().startswith(_INPUT_COLUMNS)]]
        cohort = read_cohort(inputs.reset_index(drop=True).assign(case_id=range(len(rows))))
        names = self.get_feature_names_out().tolist()
        with configure_parallelism(self.n_jobs):
            features = extract_feature_table(cohort, configure_protocol(self.protocol), names=names, engine=self.engine)
        for row, error in (features.find_wrong_images() | features.errors).items():
            raise RadscoreError(
                error.code, "Feature extraction failed for row {row}. {cause}", row=rows.index[row], cause=error
            )
        return pd.DataFrame(features.values, columns=names, index=rows.index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the features. `input_features` is not used."""
        protocol = configure_protocol(self.protocol)
        return np.array([name for name in protocol.list_feature_names() if protocol.is_trainable(name)], object)
