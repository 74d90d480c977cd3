"""Writing of image files."""

from pathlib import Path

import SimpleITK as sitk

from radscore.core.atomic_io import write_atomically
from radscore.core.errors import RadscoreError
from radscore.imaging.reading import read_image

IMAGE_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def check_image_name(path: Path) -> None:
    """Raise an error unless `path` ends with one of `IMAGE_SUFFIXES`."""
    if not path.name.endswith(IMAGE_SUFFIXES):
        raise RadscoreError(
            "unsupported_image_suffix",
            "Cannot write an image named '{name}'. Use one of these file extensions: {suffixes}.",
            name=path.name,
            suffixes=IMAGE_SUFFIXES,
        )


def write_image(image: sitk.Image, path: Path) -> None:
    """Write `image` to `path` atomically, with compression."""
    check_image_name(path)
    with write_atomically(path) as temporary_path:
        temporary_path.touch()  # raises an OSError with the cause, which ITK does not report
        try:
            sitk.WriteImage(image, str(temporary_path), useCompression=True, compressionLevel=1)
            read_image(temporary_path)  # ITK does not always detect a full disk
        except (RuntimeError, RadscoreError) as error:
            raise OSError("the image was written incompletely") from error
