"""The desktop names that the modules may use: the lines of names/*.txt, each `Class kind member`.

With RADSCORE_RECORD_NAMES=<file stem>, a new name that the full index of Slicer's names confirms is added to that file.
"""

import json
import os
from functools import cache
from pathlib import Path

from PySide6 import QtCore, QtGui, QtWidgets

from host.faults import record_fault

NAMES_DIRECTORY = Path(__file__).with_name("names")
INDEX = Path(
    os.environ.get("RADSCORE_DESKTOP_API", NAMES_DIRECTORY.parents[3] / "shared" / "notes" / "desktop-api.json")
)


@cache
def load_allowed_names():
    return {line for path in NAMES_DIRECTORY.glob("*.txt") for line in path.read_text("utf-8").splitlines() if line}


def require_name(owner, kind, member=""):
    """Check a name against the allowlist. Slicer method names end in /<argument count>.

    The kinds are class, property, writable, method, signal and enum.
    """
    line = f"{owner} {kind} {member}".strip()
    if line in load_allowed_names():
        return
    stem = os.environ.get("RADSCORE_RECORD_NAMES")
    if not (stem and is_in_index(line)):
        raise record_fault(
            f"'{line}' is not among Slicer's known names. If desktop Slicer has it, run this test once with "
            "RADSCORE_RECORD_NAMES=predictor (or trainer) to add it to Testing/host/names."
        )
    path = NAMES_DIRECTORY / f"{stem}.txt"
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    path.write_text("\n".join(sorted({*lines, line})) + "\n")
    load_allowed_names().add(line)


def find_qt_class(name):
    return next((getattr(module, name) for module in (QtCore, QtGui, QtWidgets) if hasattr(module, name)), None)


@cache
def load_index():
    return json.loads(INDEX.read_text("utf-8"))


def is_in_index(line):
    owner, kind, member = [*line.split(" ", 2), ""][:3]
    if kind == "class":
        return owner in load_index()["qt_classes"] or owner in load_index()["qt515_wrapped_methods"] or owner == "Qt"
    while owner in load_index()["qt_classes"]:
        entry = load_index()["qt_classes"][owner]
        if (verdict := _check_slicer_member(entry, kind, member)) is not None:
            return verdict
        owner = entry["base"]
    return owner is not None and _is_qt_member(find_qt_class(owner), kind, member.partition("/")[0])


def _check_slicer_member(entry, kind, member):
    """Return whether the class `entry` has `member`, or None if its base class must be checked."""
    name, _, arguments = member.partition("/")
    if name in entry.get("properties", {}):  # it hides any method of that name
        return kind == "property" or (kind == "writable" and entry["properties"][name]["writable"])
    if kind == "signal":
        return member in entry.get("signals", []) or None
    if kind == "enum":
        return any(name in values for values in entry.get("enums", {}).values()) or None
    signatures = [each for group in ("slots", "invokables", "decorators") for each in entry.get(group, [])]
    counts = {0 if each.endswith("()") else each.count(",") + 1 for each in signatures if each.startswith(f"{name}(")}
    return (kind == "method" and int(arguments) in counts) if counts else None


# The index has Qt 5.15's ordinary methods, but leaves signals, slots and enums to Qt itself, which here is Qt 6.
QT6_ONLY = {"checkStateChanged(Qt::CheckState)", "Accent", "UnixProcessFlag"}


def _is_qt_member(cls, kind, member):
    if cls is None or member in QT6_ONLY:
        return False
    wrapped = {name for base in cls.__mro__ for name in load_index()["qt515_wrapped_methods"].get(base.__name__, [])}
    meta = getattr(cls, "staticMetaObject", None)
    methods = [meta.method(method_index) for method_index in range(meta.methodCount())] if meta else []
    if kind == "enum":
        return hasattr(cls, member)
    if kind == "signal":
        return meta is not None and meta.indexOfSignal(member) >= 0
    if kind == "method":
        slots = {bytes(each.name().data()).decode() for each in methods if each.access() == each.Access.Public}
        return member in wrapped | slots
    capital = member[0].upper() + member[1:]
    getters = {member, f"is{capital}", f"has{capital}", f"to{capital}"}
    return meta is not None and meta.indexOfProperty(member) >= 0 and bool(getters & wrapped)
