"""The host must detect one injected fault of each kind, and offer no API that desktop Slicer lacks."""

import importlib.metadata
import importlib.util
import inspect
import json

import pytest

FORM = """<ui version="4.0"><class>Form</class><widget class="QWidget" name="Form">
<widget class="{kind}" name="child"><property name="{key}">{value}</property></widget></widget>
<customwidgets><customwidget><class>qMRMLNodeComboBox</class></customwidget></customwidgets></ui>"""


@pytest.fixture
def collect_faults(desktop, monkeypatch):
    """A function that executes source code as a module would, and returns the faults that the host recorded."""
    import ctk
    import qt
    import slicer

    from host import faults

    monkeypatch.delenv("RADSCORE_RECORD_NAMES", raising=False)

    def run_source(code):
        try:
            exec(code, {"qt": qt, "ctk": ctk, "slicer": slicer})
        except Exception as error:
            faults.record_exception(type(error), error, None)
        fault_text = " ".join(map(repr, faults.recorded_faults))
        faults.recorded_faults.clear()
        return fault_text

    return run_source


@pytest.fixture
def index(application):
    from host import allowed

    if not allowed.INDEX.exists():
        pytest.skip("the index of Slicer's names is absent; set RADSCORE_DESKTOP_API to desktop-api.json")
    return allowed


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("slicer.qMRMLNodeChooser()", "qMRMLNodeChooser class"),
        ("ctk.ctkCollapsibleBox()", "ctkCollapsibleBox class"),
        ("qt.QColorTransformer", "QColorTransformer class"),
        ("qt.QPushButton().enabeld = True", "no writable property 'enabeld'"),
        ("qt.QPushButton().click = None", "no writable property 'click'"),
        ("qt.QComboBox().count = 3", "QComboBox writable count"),
        ("qt.QLabel().text()", "'str' object is not callable"),
        ("slicer.qMRMLNodeComboBox().setNodeTypes([])", "no property or method 'setNodeTypes'"),
        ("slicer.qMRMLNodeComboBox().setCurrentNode()", "setCurrentNode/0"),
        ("qt.QPushButton().connect('clicked(int)', print)", "no signal 'clicked(int)'"),
        ("slicer.qMRMLNodeComboBox().connect('currentNodeChanged(vtkNode*)', print)", "no signal"),
        ("qt.QCheckBox().connect('checkStateChanged(Qt::CheckState)', print)", "checkStateChanged"),
        ("qt.QProcess().startCommand('true')", "QProcess method startCommand"),
        ("qt.Qt.AlignmentFlag.AlignLeft", "no 'AlignmentFlag'"),
        ("qt.QComboBox().addItem(text='a')", "no keyword arguments"),
        ("slicer.app.layoutManger()", "layoutManger"),
        ("slicer.util.errorDisplay()", "missing a required argument"),
        ("b = qt.QPushButton(); b.connect('clicked()', lambda: 1 / 0); b.click()", "ZeroDivisionError"),
        (
            "n = slicer.vtkMRMLTextNode(); n.AddObserver('ModifiedEvent', lambda *_: 1 / 0); n.Modified()",
            "ZeroDivision",
        ),
        ("try: qt.QLabel().txet = ''\nexcept Exception: pass", "txet"),
        ("w = qt.QWidget(); qt.QVBoxLayout(w); qt.QVBoxLayout(w)", "Qt warned"),
        ("slicer.qMRMLSegmentEditorWidget().setMRMLScene(slicer.mrmlScene)", "before the scene"),
        ("import matplotlib", "No module named 'matplotlib'"),
        ("from sklearn import svm", "No module named 'sklearn'"),
    ],
)
def test_invalid_call_is_detected(collect_faults, source, expected_text):
    assert expected_text in collect_faults(source)


def test_valid_code_passes(collect_faults):
    assert not collect_faults(
        "import scipy; b = qt.QPushButton(); b.text = 'Go'; b.connect('clicked()', lambda: 1); b.click()"
    )


@pytest.mark.parametrize(
    ("kind", "key", "value", "expected_text"),
    [
        ("qMRMLNodeChooser", "enabled", "<bool>true</bool>", "qMRMLNodeChooser class"),
        ("qMRMLNodeComboBox", "noneAllowed", "<bool>true</bool>", "noneAllowed"),
        ("ctkCollapsibleButton", "text", "<string>A</string>", "custom widgets"),
        ("QLabel", "textFormat", "<enum>Qt::TextFormat::PlainText</enum>", "Qt 6's spelling"),
        ("qMRMLNodeComboBox", "noneEnabled", "<bool>true</bool>", ""),
    ],
)
def test_invalid_form_is_detected(collect_faults, tmp_path, kind, key, value, expected_text):
    (tmp_path / "form.ui").write_text(FORM.format(kind=kind, key=key, value=value))
    fault_text = collect_faults(f"slicer.util.loadUI({str(tmp_path / 'form.ui')!r})")
    assert expected_text in fault_text and bool(fault_text) == bool(expected_text)


def test_handler_receives_arguments_for_default_parameters(desktop):
    import qt

    box, received = qt.QComboBox(), []
    box.connect("currentIndexChanged(int)", lambda name="mine": received.append(name))
    box.connect("currentIndexChanged(int)", lambda: received.append("none"))
    box.addItems(["first"])
    assert received == [0, "none"]


def test_installed_package_becomes_importable(desktop):
    assert importlib.util.find_spec("openpyxl") is None
    assert "openpyxl" not in {each.name for each in importlib.metadata.distributions()}
    desktop.packages.install(["openpyxl"])
    assert importlib.util.find_spec("openpyxl") and importlib.util.find_spec("et_xmlfile")


def test_allowed_names_are_in_api_index(index):
    assert [line for line in sorted(index.load_allowed_names()) if not index.is_in_index(line)] == []


@pytest.mark.parametrize(
    "line",
    [
        "qMRMLNodeChooser class",
        "qMRMLNodeComboBox method setNodeTypes/1",
        "qMRMLNodeComboBox method currentNodeID/0",
        "qMRMLNodeComboBox method currentNode/1",
        "qMRMLSegmentSelectorWidget property currentNodeID",
        "qMRMLNodeComboBox signal currentNodeChanged(QString)",
        "qSlicerApplication writable slicerHome",
        "QProcess method startCommand",
        "QWidget property accessibleIdentifier",
    ],
)
def test_api_index_rejects_invalid_name(index, line):
    assert not index.is_in_index(line)


def test_python_stand_ins_match_slicer_api(index):
    from host import packages, scripted

    real = index.load_index()["python"]
    for name, entry in real["slicer.ScriptedLoadableModule"]["classes"].items():
        assert {key for key in vars(getattr(scripted, name)) if not key.startswith("_")} <= set(entry["methods"])
    functions = real["slicer.packaging"]["functions"]
    for function in (packages.Packages.pip_check, packages.load_requirements, packages.load_pyproject_dependencies):
        parameters = set(inspect.signature(function).parameters) - {"self"}
        assert parameters <= {parameter.rstrip("=") for parameter in functions[function.__name__]}


def test_index_entry_keys_match_schema(index):
    from host.desktop import ROOT

    keys, schema = set(json.loads((ROOT / "Radscore.json").read_text("utf-8"))), index.load_index()["extension_index"]
    assert set(schema["required"]) <= keys <= set(schema["fields"])
