"""Minimal test doubles for Slicer's and CTK's Qt classes. Every file in this package is loaded."""
