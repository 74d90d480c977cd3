"""The regions of one case that a signature measures, for display and export."""

from radscore.features.named_images import label_errors, pair_images
from radscore.features.preprocessing import select_regions
from radscore.features.protocol import Protocol
from radscore.imaging.case import CaseImages
from radscore.imaging.grid import Volume
from radscore.signature.schema import Signature

type RegionMasks = dict[str, dict[str, Volume]]
"""Boolean masks by image name and region name, each in the physical space of its image."""


def list_used_regions(protocol: Protocol, feature_names: list[str]) -> dict[str, list[str]]:
    """Return the names of the regions that `feature_names` measure, by image name, in the order of `protocol`."""
    used = {
        (image_name, key.region)
        for name, key in protocol.get_keys(feature_names).items()
        for image_name in protocol.split_name(name)[0]
    }
    return {
        image_name: [region for region in image_protocol.get_regions() if (image_name, region) in used]
        for image_name, image_protocol in protocol.get_image_protocols(feature_names).items()
    }


def derive_region_masks(case: CaseImages, signature: Signature, region_names: dict[str, list[str]]) -> RegionMasks:
    """Return the masks of `region_names`, by image name, as `signature` derives them from `case`."""
    protocol, masks = signature.get_image_protocol(), {}
    images = pair_images(case, protocol, signature.feature_names)
    for image_name, names in region_names.items():
        with label_errors(image_name if protocol.images else None):
            masks[image_name] = {name: roi.crop_mask() for name, roi in select_regions(*images[image_name], names)}
    return masks
