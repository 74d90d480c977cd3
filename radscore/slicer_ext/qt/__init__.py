"""Qt code shared by both modules: base classes, the worker client, the package installer and the segment editor."""
