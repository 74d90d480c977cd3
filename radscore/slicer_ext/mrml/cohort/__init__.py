"""Builds a cohort from scenes."""

# if slicer-core is missing, this raises an error with installation instructions
from radscore.slicer_ext.mrml import session as session
