"""Integrity checks of image files. ITK silently pads some truncated files with zeros, and ignores checksums."""

import gzip
import math
import re
import zlib
from pathlib import Path

import SimpleITK as sitk

from radscore.imaging.nifti import locate_voxel_file

_CHUNK_BYTES = 2**20
_MAX_HEADER_BYTES = 2**18
_GZIP_MAGIC = b"\x1f\x8b"
_TRUNCATED = "the file ends before its last voxel"


def is_nifti(path: Path, image: sitk.Image) -> bool:
    """Return whether ITK read `image` from `path` as NIfTI or Analyze."""
    return image.HasMetaDataKey("vox_offset") and _get_suffix(path) in (".nii", ".hdr", ".img")


def check_integrity(path: Path, image: sitk.Image) -> bool:
    """Raise OSError, EOFError or zlib.error if `path`, from which `image` was read, is truncated or corrupt.

    Return True if the checksum of a NIfTI file shows that `image` has exactly the stored voxels.
    """
    voxels = sitk.GetArrayViewFromImage(image).data
    if is_nifti(path, image):
        return _check_nifti(locate_voxel_file(path), image, voxels)
    if _get_suffix(path) in (".nrrd", ".nhdr", ".mha", ".mhd") and (location := _locate_compressed_data(path)):
        if not _has_matching_checksum(location[0], b"", voxels):
            _count_decompressed_bytes(*location)
    elif (
        path.suffix in (".gipl", ".vtk") and path.stat().st_size < voxels.nbytes and b"\nASCII" not in _read_head(path)
    ):
        raise EOFError(_TRUNCATED)
    return False


def _get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _check_nifti(path: Path, image: sitk.Image, voxels: memoryview) -> bool:
    offset = int(float(image["vox_offset"]))
    lengths = [int(image[f"dim[{axis + 1}]"]) for axis in range(int(image["dim[0]"]))]
    expected_size = offset + math.prod(lengths) * int(image["bitpix"]) // 8
    size, is_intact = path.stat().st_size, False
    if _read_head(path).startswith(_GZIP_MAGIC):
        with gzip.open(path) as file:
            is_intact = _has_matching_checksum(path, file.read(offset), voxels)
        size = offset + voxels.nbytes if is_intact else _count_decompressed_bytes(path, 0)
    if size < expected_size:
        raise EOFError(_TRUNCATED)
    return is_intact


def _locate_compressed_data(path: Path) -> tuple[Path, int] | None:
    """Return the file and byte offset of the compressed voxel stream of the NRRD or MetaImage `path`, or None."""
    head = _read_head(path)
    header_end = re.search(rb"\r?\n\r?\n" if head.startswith(b"NRRD") else rb"ElementDataFile.*\n", head)
    header = head[: header_end.end()] if header_end else head
    if not re.search(rb"(?im)^(encoding: *gz|CompressedData *= *True)", header):
        return None
    data_file = re.search(rb"(?im)^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", header)
    if not data_file or data_file[1].upper() == b"LOCAL":
        return (path, len(header)) if header_end else None
    data_path = path.parent / data_file[1].decode(errors="surrogateescape")
    return (data_path, 0) if data_path.is_file() else None


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_HEADER_BYTES)


def _has_matching_checksum(path: Path, header: bytes, voxels: memoryview) -> bool:
    """Return whether the gzip or zlib checksum of `path` matches `header` and `voxels`, without decompressing."""
    with path.open("rb") as file:
        file.seek(-8, 2)
        trailer = file.read()
    matches_gzip = int.from_bytes(trailer[:4], "little") == zlib.crc32(voxels, zlib.crc32(header))
    return matches_gzip or int.from_bytes(trailer[4:], "big") == zlib.adler32(voxels)


def _count_decompressed_bytes(path: Path, offset: int) -> int:
    """Decompress `path` from `offset` to its end, which verifies the checksum, and return the byte count."""
    with path.open("rb") as file:
        file.seek(offset)
        if file.peek(2).startswith(_GZIP_MAGIC):
            gzip_file = gzip.GzipFile(fileobj=file)
            return sum(map(len, iter(lambda: gzip_file.read(_CHUNK_BYTES), b"")))
        stream = zlib.decompressobj()
        size = sum(len(stream.decompress(chunk)) for chunk in iter(lambda: file.read(2**14), b""))
    if not stream.eof:
        raise EOFError(_TRUNCATED)
    return size
