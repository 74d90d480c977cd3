"""The images that a SEG or RTSTRUCT references."""

from dataclasses import dataclass, field

from pydicom.dataset import Dataset


@dataclass(frozen=True)
class MaskReferences:
    """The UIDs that a DICOM mask references. Each set may be empty."""

    frames_of_reference: set[str] = field(default_factory=set)
    series: set[str] = field(default_factory=set)
    instances: set[str] = field(default_factory=set)
    """The SOP instance UIDs that the segment references, with the file-level references as a fallback."""
    outline_instances: set[str] = field(default_factory=set)
    """The SOP instance UIDs of the slices that contain a structure's outlines."""


def get_references(dataset: Dataset, number: int | None = None) -> MaskReferences:
    """Return the UIDs that the segment `number`, or else every segment, of the SEG or RTSTRUCT `dataset` references."""

    def select_items(sequence: str, keyword: str) -> list[Dataset]:
        return [item for item in _get_items([dataset], sequence) if number in (None, item.get(keyword))]

    roi_frame_uids = _get_uids(select_items("StructureSetROISequence", "ROINumber"), "ReferencedFrameOfReferenceUID")
    frames = [dataset, *_get_items([dataset], "ReferencedFrameOfReferenceSequence")]
    frames = [item for item in frames if not roi_frame_uids or item.get("FrameOfReferenceUID") in roi_frame_uids]
    series = _get_items(frames, "RTReferencedStudySequence", "RTReferencedSeriesSequence")
    series += _get_items([dataset], "ReferencedSeriesSequence")
    structures = select_items("ROIContourSequence", "ReferencedROINumber")
    outline_instances = _get_items(structures, "ContourSequence", "ContourImageSequence")
    groups = [
        group
        for group in _get_items([dataset], "PerFrameFunctionalGroupsSequence")
        for item in group.get("SegmentIdentificationSequence") or [None]
        if item is None or number in (None, item.get("ReferencedSegmentNumber"))
    ]
    instances = (
        outline_instances
        or _get_items(groups, "DerivationImageSequence", "SourceImageSequence")
        or _get_items(series, "ContourImageSequence") + _get_items(series, "ReferencedInstanceSequence")
    )
    return MaskReferences(
        roi_frame_uids or _get_uids(frames, "FrameOfReferenceUID"),
        _get_uids(series, "SeriesInstanceUID"),
        _get_uids(instances, "ReferencedSOPInstanceUID"),
        _get_uids(outline_instances, "ReferencedSOPInstanceUID"),
    )


def _get_items(items: list[Dataset], *sequences: str) -> list[Dataset]:
    """Return the items that are nested in `items` along the path `sequences`."""
    for sequence in sequences:
        items = [child for item in items for child in item.get(sequence) or []]
    return items


def _get_uids(items: list[Dataset], keyword: str) -> set[str]:
    return {str(item.get(keyword)) for item in items if item.get(keyword)}
