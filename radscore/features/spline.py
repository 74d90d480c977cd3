"""ITK's cubic B-spline between two grids with the same axes, as one matrix product along each axis.

This is many times faster than ITK's 64 terms for each voxel, but it rounds differently. It therefore returns a
result only if rounding cannot change a feature.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radscore.imaging.grid import Grid, Volume

_POLE = np.sqrt(3) - 2
_ITK_HORIZON = 18  # ITK initializes the recursion from at most this many voxels


def interpolate_spline(source: Volume, grid: Grid) -> NDArray[Any] | None:
    """Return `source` on `grid` in the same data type, or None if rounding could change a value or gray level."""
    first, steps = source.grid.transform_point(grid.origin), np.divide(grid.spacing, source.grid.spacing)
    positions = [start + step * np.arange(count) for start, step, count in zip(first, steps, grid.size, strict=True)]
    # ITK maps positions through physical space, so its error grows with the distance from the physical origin.
    extent = np.abs(grid.origin).sum() + np.dot(source.grid.size, source.grid.spacing)
    position_error = 16 * np.spacing(extent / min(source.grid.spacing) + 1000)
    edge_distances = [
        np.abs(axis_positions - (length - 1) / 2) - length / 2
        for axis_positions, length in zip(positions, source.grid.size, strict=True)
    ]
    if any(np.abs(distance).min() < position_error for distance in edge_distances):
        return None

    values = source.array.astype(np.float64, copy=False)
    value_error = position_error * 2 * np.abs([values.min(), values.max()]).max()
    values = evaluate_spline(values, positions)
    outside = [distance > 0 for distance in edge_distances[::-1]]
    if source.array.dtype.kind == "f":
        # At a voxel center or in a constant area the result is an input value, which may lie on a bin edge.
        hits_voxel_centers = all(
            np.abs(axis_positions - np.rint(axis_positions)).min() < 1e-6 for axis_positions in positions
        )
        is_unambiguous = not hits_voxel_centers and np.abs(np.diff(values)).min(initial=np.inf) > value_error / 100
    else:  # ITK truncates toward zero, so a rounding error can change 5 to 4
        is_unambiguous = all(_is_far_from_integers(plane, value_error) for plane in values)
    values[outside[0]] = values[:, outside[1]] = values[:, :, outside[2]] = 0
    return values.astype(source.array.dtype, copy=False) if is_unambiguous else None


def evaluate_spline(values: NDArray[np.float64], positions: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return the spline of `values` on the product of `positions`, the continuous indices along x, y and z."""
    along_x, along_y, along_z = map(_create_interpolation_matrix, positions, values.shape[::-1])
    values = along_y @ (values.reshape(-1, values.shape[2]) @ along_x.T).reshape(*values.shape[:2], -1)
    return (along_z @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _is_far_from_integers(values: NDArray[np.float64], error: float) -> bool:
    nearest = np.rint(values)
    return not nearest[np.abs(values - nearest) <= error].any()


def _create_interpolation_matrix(positions: NDArray[np.float64], length: int) -> NDArray[np.float64]:
    """Return the matrix that maps `length` voxels, mirrored at both ends, to their spline values at `positions`."""
    if length == 1:
        return np.ones((len(positions), 1))
    knots = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(positions[:, None] - knots)
    weights = np.where(distance < 1, 2 / 3 - distance**2 * (1 - distance / 2), (2 - distance) ** 3 / 6)
    mirrored = length - 1 - np.abs(knots % (2 * length - 2) - (length - 1))
    return np.einsum("pk,pkv->pv", weights, _create_prefilter_matrix(length)[mirrored])


@lru_cache(16)
def _create_prefilter_matrix(length: int) -> NDArray[np.float64]:
    """Return the matrix that maps `length` voxels to spline coefficients (Unser 1999, doi:10.1109/79.799930)."""
    rows, index = 6 * np.eye(length), np.arange(length)
    if length > _ITK_HORIZON:
        start = _POLE**index * (index < _ITK_HORIZON)
    else:
        period = 2 * length - 2
        start = (_POLE**index + _POLE ** (period - index) * (index % (length - 1) != 0)) / (1 - _POLE**period)
    rows[0] = 6 * start
    for k in range(1, length):
        rows[k] += _POLE * rows[k - 1]
    rows[-1] = _POLE / (_POLE**2 - 1) * (rows[-1] + _POLE * rows[-2])
    for k in range(length - 2, -1, -1):
        rows[k] = _POLE * (rows[k + 1] - rows[k])
    rows[np.abs(rows) < 1e-30] = 0  # avoids slow subnormal products for a large `length`
    return rows
