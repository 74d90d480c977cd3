"""Images and masks: reading, geometry, slice selection, MR normalization and perturbation."""
