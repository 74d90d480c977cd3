"""Intraclass correlations (Shrout and Fleiss 1979), vectorized over features."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.special import fdtri

MIN_ICC_CASE_COUNT = 3


@dataclass(frozen=True)
class RepeatMeasurements:
    """The features of several masks per case. Indexing by rows returns a subset of the cases."""

    source: Literal["readers", "repeats", "perturbations"]
    two_way: bool
    """Whether the design is two-way: each mask index corresponds to the same reader in every case."""
    values: np.ndarray
    """Shape (masks, cases, features), with NaN for a missing mask."""

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[:, rows])


class IccEstimate(NamedTuple):
    """The single-measurement ICC of each feature and its 95% interval; NaN for a constant feature."""

    icc: np.ndarray
    low: np.ndarray
    high: np.ndarray
    case_count: int


def find_usable_cases(values: np.ndarray, two_way: bool) -> np.ndarray:
    """Return a boolean array of the cases in `values` with all masks if `two_way`, else with at least two masks."""
    is_measured = np.isfinite(values).any(axis=2)
    return is_measured.all(axis=0) if two_way else is_measured.sum(axis=0) >= 2


def compute_icc(values: np.ndarray, two_way: bool) -> IccEstimate:
    """Return ICC(2,1) if `two_way`, and otherwise ICC(1,1), of `values` with shape (masks, cases, features)."""
    values = values[:, find_usable_cases(values, two_way)]
    is_measured = np.isfinite(values).any(axis=2)
    with np.errstate(all="ignore"):
        centered = np.where(is_measured[..., None], values - values[is_measured].mean(axis=0), 0)
        icc, low, high = _compute_two_way_icc(centered) if two_way else _compute_one_way_icc(centered, is_measured)
        is_constant = np.ptp(values[is_measured], axis=0) <= 1e-12 * np.abs(values[is_measured]).max(axis=0)
    low, high = (np.where(icc > 1 - 1e-12, 1, limit) for limit in (low, high))
    icc, low, high = np.where(is_constant, np.nan, [icc, low, high])
    return IccEstimate(icc, low, high, values.shape[1])


def _compute_one_way_icc(centered: np.ndarray, is_measured: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mask_counts = is_measured.sum(axis=0)
    case_count, total_count = len(mask_counts), mask_counts.sum()
    between_df, within_df = case_count - 1, total_count - case_count
    case_means = centered.sum(axis=0) / mask_counts[:, None]
    between = mask_counts @ case_means**2 / between_df
    within = ((centered - case_means)[is_measured] ** 2).sum(axis=0) / within_df
    effective_mask_count = (total_count - mask_counts @ mask_counts / total_count) / between_df

    def compute_ratio(f_factor: float) -> np.ndarray:
        return (f_factor * between - within) / (f_factor * between + (effective_mask_count - 1) * within)

    low_factor, high_factor = 1 / fdtri(between_df, within_df, 0.975), fdtri(within_df, between_df, 0.975)
    return compute_ratio(1), compute_ratio(low_factor), compute_ratio(high_factor)


def _compute_two_way_icc(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    k, n = centered.shape[:2]  # readers and cases, in the paper's notation
    case_means, reader_means = centered.mean(axis=0), centered.mean(axis=1)
    between = k * (case_means**2).sum(axis=0) / (n - 1)
    readers = n * (reader_means**2).sum(axis=0) / (k - 1)
    error = ((centered - case_means - reader_means[:, None]) ** 2).sum(axis=(0, 1)) / ((n - 1) * (k - 1))

    def compute_ratio(f_factor: np.ndarray | float) -> np.ndarray:
        return n * (f_factor * between - error) / (n * f_factor * between + k * readers + (k * n - k - n) * error)

    icc = compute_ratio(1)
    reader_term, error_term = k * icc * readers, (n * (1 + (k - 1) * icc) - k * icc) * error
    df = (k - 1) * (n - 1) * (reader_term + error_term) ** 2 / ((n - 1) * reader_term**2 + error_term**2)
    return icc, compute_ratio(1 / fdtri(n - 1, df, 0.975)), compute_ratio(fdtri(df, n - 1, 0.975))
