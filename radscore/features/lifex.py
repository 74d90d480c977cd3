"""LIFEx's 48 texture features, in terms of PyRadiomics features on gray levels counted from a fixed value."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from radscore.core.documents import Document
from radscore.features.filtered_roi import FilteredRoi


class FixedGrayLevels(Document):
    """`count` gray levels of `width` that start at `low` for every ROI. Values outside this range are clipped."""

    low: float
    width: PositiveFloat
    count: int = Field(ge=2, le=1024)

    def discretize_values(self, values: NDArray[Any]) -> NDArray[np.int64]:
        """Return the gray level of each of `values`."""
        return np.clip(np.nan_to_num((values - self.low) // self.width) + 1, 1, self.count).astype(np.int64)


class LifexDefinition(NamedTuple):
    """A LIFEx feature: `convert` applied to a PyRadiomics feature of gray levels (`uses_levels`) or intensities."""

    feature_class: str
    feature: str
    convert: Callable[[Any], Any] = lambda value: value
    uses_levels: bool = True


def select_values(roi: FilteredRoi, uses_levels: bool) -> FilteredRoi:
    """Return `roi`, with the intensities replaced by gray levels if `uses_levels` is true."""
    return replace(roi, values=roi.levels.astype(np.int32)) if uses_levels and roi.levels is not None else roi


def _convert_to_base_10(bits: Any) -> Any:
    return bits * math.log10(2)


QUARTILES = {"CONVENTIONAL_HUQ1": 25, "CONVENTIONAL_HUQ3": 75}
"""The percentile of each quartile feature, which PyRadiomics does not compute."""

_EMPHASES = {
    "S{R}E": "{Short}{Run}Emphasis",
    "L{R}E": "{Long}{Run}Emphasis",
    "LG{R}E": "LowGrayLevel{Zone}Emphasis",
    "HG{R}E": "HighGrayLevel{Zone}Emphasis",
    "S{R}LGE": "{Short}{Run}LowGrayLevelEmphasis",
    "S{R}HGE": "{Short}{Run}HighGrayLevelEmphasis",
    "L{R}LGE": "{Long}{Run}LowGrayLevelEmphasis",
    "L{R}HGE": "{Long}{Run}HighGrayLevelEmphasis",
    "GLNU": "GrayLevelNonUniformity",
    "{R}LNU": "{Length}NonUniformity",
    "{R}P": "{Zone}Percentage",
}


def _define_emphasis_features(prefix: str, feature_class: str, **words: str) -> dict[str, LifexDefinition]:
    return {
        f"{prefix}_{abbreviation.format(**words)}": LifexDefinition(feature_class, name.format(**words))
        for abbreviation, name in _EMPHASES.items()
    }


FEATURES: dict[str, LifexDefinition] = {
    "CONVENTIONAL_HUmin": LifexDefinition("firstorder", "Minimum", uses_levels=False),
    "CONVENTIONAL_HUmean": LifexDefinition("firstorder", "Mean", uses_levels=False),
    "CONVENTIONAL_HUstd": LifexDefinition("firstorder", "Variance", np.sqrt, uses_levels=False),
    "CONVENTIONAL_HUmax": LifexDefinition("firstorder", "Maximum", uses_levels=False),
    "CONVENTIONAL_HUQ1": LifexDefinition("firstorder", "Q1", uses_levels=False),
    "CONVENTIONAL_HUQ2": LifexDefinition("firstorder", "Median", uses_levels=False),
    "CONVENTIONAL_HUQ3": LifexDefinition("firstorder", "Q3", uses_levels=False),
    "HISTO_Skewness": LifexDefinition("firstorder", "Skewness"),
    "HISTO_Kurtosis": LifexDefinition("firstorder", "Kurtosis"),
    "HISTO_ExcessKurtosis": LifexDefinition("firstorder", "Kurtosis", lambda kurtosis: kurtosis - 3),
    "HISTO_Entropy_log10": LifexDefinition("firstorder", "Entropy", _convert_to_base_10),
    "HISTO_Entropy_log2": LifexDefinition("firstorder", "Entropy"),
    "HISTO_Energy": LifexDefinition("firstorder", "Uniformity"),
    "SHAPE_Volume_mL": LifexDefinition("shape", "VoxelVolume", lambda mm3: mm3 / 1000),
    # SHAPE_Sphericity and SHAPE_Compacity are excluded: LIFEx 6 and older use a different, undocumented surface.
    "SHAPE_MeshSphericity": LifexDefinition("shape", "Sphericity"),
    "SHAPE_MeshCompacity": LifexDefinition(
        "shape", "Sphericity", lambda sphericity: 6 * math.sqrt(math.pi / sphericity**3)
    ),
    "GLCM_Homogeneity": LifexDefinition("glcm", "Id"),
    "GLCM_Energy": LifexDefinition("glcm", "JointEnergy"),
    "GLCM_Contrast": LifexDefinition("glcm", "Contrast"),
    "GLCM_Correlation": LifexDefinition("glcm", "Correlation"),
    "GLCM_Entropy_log10": LifexDefinition("glcm", "JointEntropy", _convert_to_base_10),
    "GLCM_Entropy_log2": LifexDefinition("glcm", "JointEntropy"),
    "GLCM_Dissimilarity": LifexDefinition("glcm", "DifferenceAverage"),
    **_define_emphasis_features(
        "GLRLM", "glrlm", R="R", Short="Short", Long="Long", Run="Run", Zone="Run", Length="RunLength"
    ),
    "NGLDM_Coarseness": LifexDefinition("ngtdm", "Coarseness"),
    "NGLDM_Contrast": LifexDefinition("ngtdm", "Contrast"),
    "NGLDM_Busyness": LifexDefinition("ngtdm", "Busyness"),
    **_define_emphasis_features(
        "GLZLM", "glszm", R="Z", Short="Small", Long="Large", Run="Area", Zone="Zone", Length="SizeZone"
    ),
}
