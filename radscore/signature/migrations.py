"""Migration of version 1 data, in which some fields are stored only as English text."""

from typing import Any

_NO_SIGNAL_PREFIX = "No signal was shown"
_NOTICE_SENTENCES = {
    "not_ct": "This scan does not look like CT in Hounsfield units: it has no air, and so may be MRI or PET.",
    "not_mr": "This scan does not look like MRI: its values go far below zero, as air does in CT.",
    "no_voxel_size": "The image states no voxel size, so 1 mm was assumed.",
    "roi_contains_air": "More than 1% of the contour is air, below -500 HU.",
}


def find_version_1_notices(text: str) -> dict[str, str]:
    """Return the sentences, by notice code, in the `notices` cell `text` of a table that has no `notice_codes`."""
    return {code: sentence for code, sentence in _NOTICE_SENTENCES.items() if sentence in text}


def has_version_1_no_signal_caveat(caveats: list[Any]) -> bool:
    """Return whether `caveats` state that the signature showed no signal."""
    return any(caveat.startswith(_NO_SIGNAL_PREFIX) for caveat in caveats)
