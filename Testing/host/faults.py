"""Collects the faults that Slicer would only print, so that a test fails on them."""

import traceback

recorded_faults = []


class InvalidCallError(AttributeError):
    """A call that would fail, or silently do nothing, in desktop Slicer."""


def record_fault(message):
    """Return the error to raise for `message`. It is also recorded, in case the code under test catches it."""
    error = InvalidCallError(message)
    recorded_faults.append(error)
    return error


def record_exception(kind, error, trace):
    if error not in recorded_faults:
        recorded_faults.append(error)


def raise_recorded_faults():
    faults = recorded_faults.copy()
    recorded_faults.clear()
    if faults:
        raise AssertionError("\n".join("".join(traceback.format_exception(fault)) for fault in faults))
