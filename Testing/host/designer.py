"""An implementation of `slicer.util.loadUI` that rejects errors that Qt's loader ignores or only logs."""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

from PySide6 import QtCore, QtUiTools

from host.allowed import find_qt_class, require_name
from host.faults import record_fault
from host.pythonqt import STAND_INS, wrap

VALUES = {"bool": lambda text: text == "true", "number": int, "double": float, "string": lambda text: text or ""}


class Loader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        if class_name not in STAND_INS:
            return super().createWidget(class_name, parent, name)
        widget = STAND_INS[class_name](parent)
        widget.setObjectName(name)
        return widget


def load_ui(path):
    tree = ElementTree.parse(path)
    for element in (*tree.iter("enum"), *tree.iter("set")):
        if any(part.count("::") > 1 for part in element.text.split("|")):
            raise record_fault(f"'{element.text}' is Qt 6's spelling, which Qt 5's loader does not know.")
    declared = {element.findtext("class") for element in tree.iter("customwidget")}
    own_properties = [
        each for element in tree.iter("widget") for each in _extract_stand_in_properties(element, declared)
    ]
    connections = [[part.text for part in element[:4]] for element in tree.iter("connection")]
    for element in tree.findall("connections"):
        element.clear()
    with tempfile.TemporaryDirectory() as directory:
        tree.write(Path(directory, "form.ui"))
        form = Loader().load(str(Path(directory, "form.ui")))
    widgets = get_named_children(form)
    for name, key, value in own_properties:
        setattr(widgets[name], key, value)
    for sender, signal, receiver, slot in connections:
        method = getattr(widgets[receiver], slot.partition("(")[0])
        widgets[sender].connect(signal, (lambda method=method: method()) if slot.endswith("()") else method)
    return wrap(form)


def get_named_children(widget):
    return {
        each.objectName(): wrap(each) for each in (widget, *widget.findChildren(QtCore.QObject)) if each.objectName()
    }


def _extract_stand_in_properties(element, declared):
    """Validate a widget's properties, and remove the properties of a test double, which Qt's loader cannot set."""
    class_name = element.get("class")
    require_name(class_name, "class")
    real = find_qt_class(class_name) or STAND_INS.get(class_name)
    if real is None or (class_name in STAND_INS and class_name not in declared):
        raise record_fault(f"{class_name} has no stand-in, or is not among the form's custom widgets.")
    for setting in element.findall("property"):
        key, value = setting.get("name"), setting[0]
        if isinstance(getattr(real, key, None), property):
            element.remove(setting)
            parsed = [each.text for each in value] if value.tag == "stringlist" else VALUES[value.tag](value.text)
            yield element.get("name"), key, parsed
        else:
            require_name(class_name, "writable", key)
