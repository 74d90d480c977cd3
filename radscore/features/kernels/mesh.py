"""The marching-cubes surface of each 2×2×2 block of voxels, derived from three rules.

1. A vertex lies at the midpoint of each cube edge that joins a voxel of the ROI to one outside it.
2. On each face, segments cut off the corners whose state differs from that of `_REFERENCE_CORNER`. The segments of
   the six faces form closed polygons.
3. A polygon is a fan of triangles with no diagonal in a face of the cube. Of these fans, a heptagon takes the one
   with the shortest diagonals, which is symmetric, and any other polygon the one with the largest area.

The areas and volumes equal PyRadiomics' for all 256 cubes. Coordinates are z, y and x, in half voxels.
"""

import math
from functools import cache
from itertools import pairwise, product

import numpy as np

from radscore.features.kernels.tally import Array

type Point = tuple[int, ...]
type Polygon = tuple[Point, ...]

_CORNERS = list(product((0, 1), repeat=3))  # bit k of a cube code is set if corner k is in the ROI
_REFERENCE_CORNER = 6
_SQUARE = ((0, 0), (0, 1), (1, 1), (1, 0))
# The corner indices of each face, all in the same direction of rotation as seen from outside the cube.
_FACES = [
    [_CORNERS.index((side, u, v, side, u)[axis : axis + 3]) for u, v in _SQUARE[:: 1 if side else -1]]
    for axis, side in product(range(3), (0, 1))
]


def compute_cube_codes(mask: Array) -> Array:
    """Return the cube code of each 2×2×2 block of `mask`."""
    codes = mask.view(np.uint8)
    codes = codes[:, :, :-1] + codes[:, :, 1:] * 2
    codes = codes[:, :-1] + codes[:, 1:] * 4
    return codes[:-1] + codes[1:] * 16


def compute_cube_areas(spacing: Array) -> Array:
    """Return the mesh area of each of the 256 cube codes, for voxels of `spacing` (z, y, x)."""
    codes, _, normals = _triangulate_cubes()
    return np.bincount(codes, np.linalg.norm(normals * (spacing.prod() / spacing), axis=1), minlength=256)


@cache
def compute_volume_terms() -> Array:
    """Return each cube code's signed volume at the origin and its slopes along z, y and x, shape `(4, 256)`.

    Rule 2 can leave a hole between two cubes. The volume then depends on the origin, as it does in PyRadiomics.
    """
    codes, first_vertices, normals = _triangulate_cubes()
    terms = [(first_vertices * normals).sum(axis=1), *normals.T]
    return np.array([np.bincount(codes, term, minlength=256) / 3 for term in terms])


@cache
def _triangulate_cubes() -> tuple[Array, Array, Array]:
    """Return the cube code, one vertex and the outward area vector of every triangle, in voxels."""
    rows: list[tuple[int, Polygon]] = [
        (code, triangle)
        for code in range(256)
        if not code >> _REFERENCE_CORNER & 1
        for polygon in _trace_polygons(code)
        for triangle in _triangulate_polygon(polygon)
    ]
    codes, triangles = map(np.array, zip(*rows, strict=True))
    first, second, third = triangles.transpose(1, 0, 2) / 2
    normals = np.cross(second - first, third - first) / 2
    # The complement of a cube has the same triangles, facing the other way.
    return np.concatenate([codes, 255 - codes]), np.concatenate([first, first]), np.concatenate([normals, -normals])


def _trace_polygons(code: int) -> list[Polygon]:
    """Return the oriented polygons that enclose the set corners of `code`, by rules 1 and 2."""
    successors = {}
    for face in _FACES:
        edges = [(a, b) for a, b in zip(face, face[1:] + face[:1], strict=True) if (code >> a ^ code >> b) & 1]
        vertices = [tuple(map(sum, zip(_CORNERS[a], _CORNERS[b], strict=True))) for a, b in edges]
        for index, (corner, _) in enumerate(edges):
            if code >> corner & 1:
                successors[vertices[index]] = vertices[index - 1]
    polygons = []
    while successors:
        polygon = [min(successors)]
        while (vertex := successors.pop(polygon[-1])) != polygon[0]:
            polygon.append(vertex)
        polygons.append(tuple(polygon))
    return polygons


def _triangulate_polygon(polygon: Polygon) -> list[Polygon]:
    """Return the triangles of `polygon`, by rule 3."""
    fans: list[list[Polygon]] = []
    for index, apex in enumerate(polygon):
        others = polygon[index + 1 :] + polygon[:index]
        if not any(a == b != 1 for vertex in others[1:-1] for a, b in zip(apex, vertex, strict=True)):
            fans.append([(apex, *edge) for edge in pairwise(others)])
    if len(polygon) == 7:
        return min(fans, key=lambda fan: sum(math.dist(*triangle[:2]) for triangle in fan[1:]))
    return max(fans, key=lambda fan: sum(_compute_triangle_area(*triangle) for triangle in fan))


def _compute_triangle_area(first: Point, second: Point, third: Point) -> float:
    a, b, c = math.dist(first, second), math.dist(second, third), math.dist(third, first)
    return math.sqrt((a + b + c) * (b + c - a) * (a + c - b) * (a + b - c)) / 4
