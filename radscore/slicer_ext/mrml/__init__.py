"""Converts between MRML scenes and cases, results and overlays, without Qt."""
