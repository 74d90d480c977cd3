"""Errors, notices, limits, versioned documents, atomic writes and parallel execution."""
