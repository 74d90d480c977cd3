"""The input data type of the feature engines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FeatureNamesByClass = Mapping[str, Sequence[str]]
"""PyRadiomics feature names by feature class, such as `{"glcm": ["Contrast"]}`."""


@dataclass(frozen=True)
class FilteredRoi:
    """One filter output and its mask, cropped to the ROI's bounding box, which a map pads by `kernelRadius`."""

    values: NDArray[Any]  # z, y, x; int32, float32 or float64, as the filter returns them
    mask: NDArray[np.bool_]
    spacing: tuple[float, ...]  # x, y, z in mm
    settings: Mapping[str, Any]  # PyRadiomics settings, such as binWidth and force2D
    levels: NDArray[np.int64] | None = None  # gray levels from 1, if the protocol fixes them instead of binning
