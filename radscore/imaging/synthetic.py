"""A synthetic CT with a tumor, for the demo, the sample case and self-checks. It contains no patient data."""

import numpy as np
import SimpleITK as sitk

from radscore.imaging.grid import Grid, Volume


def synthetic_case(
    seed: int = 0,
    *,
    radius_mm: float = 16.0,
    heterogeneity: float = 1.0,
    size: tuple[int, int, int] = (160, 128, 40),
    spacing: tuple[float, float, float] = (0.875, 0.875, 2.0),
) -> tuple[sitk.Image, sitk.Image]:
    """Create a synthetic chest CT with a lobulated, textured mass in one lung.

    Parameters
    ----------
    seed : int
        Seeds the shape, the texture and the noise.
    radius_mm : float
        The mean radius of the mass.
    heterogeneity : float
        Scales the amplitude of the mass's texture.
    size, spacing : tuple
        The voxel count, and the voxel spacing in mm, along x, y and z.

    Returns
    -------
    image, mask : SimpleITK.Image
        The CT in Hounsfield units, and the binary mask of the mass.

    Examples
    --------
    >>> image, mask = synthetic_case(size=(80, 64, 20), radius_mm=9)
    >>> image.GetSize()
    (80, 64, 20)
    """
    rng = np.random.RandomState(seed)  # this generator's stream is the same in every NumPy release
    extent = np.multiply(size, spacing)
    x, y, z = np.meshgrid(
        *((np.arange(n) - (n - 1) / 2) * step for n, step in zip(size, spacing, strict=True)),
        indexing="ij",
        sparse=True,
    )

    def create_ellipse(center_x: float, half_x: float, half_y: float) -> np.ndarray:
        return ((x / extent[0] - center_x) / half_x) ** 2 + (y / extent[1] / half_y) ** 2 + 0 * z < 1

    def sum_random_waves(wavelength_mm: float) -> np.ndarray:
        waves = rng.normal(0, 2 * np.pi / wavelength_mm / 3**0.5, (6, 3)), rng.uniform(0, 2 * np.pi, 6)
        total = sum(np.sin(a * x + b * y + c * z + phase) for (a, b, c), phase in zip(*waves, strict=True))
        return np.asarray(total) / 3**0.5

    values = np.where(create_ellipse(0, 0.49, 0.46), 30.0, -1000.0)
    values[create_ellipse(-0.22, 0.21, 0.38) | create_ellipse(0.25, 0.17, 0.36)] = -830
    depth = radius_mm * (1 + 0.08 * sum_random_waves(2 * radius_mm)) - np.sqrt(
        (x + 0.22 * extent[0]) ** 2 + y**2 + z**2
    )
    mass_fraction = 1 / (1 + np.exp(np.clip(-depth / 0.5, -50, 50)))  # partial volume at the border
    values = (
        mass_fraction * (55 + 14 * heterogeneity * sum_random_waves(9))
        + (1 - mass_fraction) * values
        + rng.normal(0, 12, size)
    )

    grid = Grid(size, spacing, tuple((-(extent - spacing) / 2).tolist()))
    return Volume(np.rint(values).astype(np.int16).T, grid).to_image(), Volume((depth > 0.8).T, grid).to_image()
