"""In a conftest.py: `from host.fixtures import application, desktop`."""

import pytest


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    """A Slicer instance shared by a test file, so that workers are reused. No package is initially installed."""
    pytest.importorskip("slicer")
    pytest.importorskip("PySide6.QtWidgets", reason="needs Qt and the system's EGL library", exc_type=ImportError)
    from host.desktop import Desktop

    with Desktop(tmp_path_factory.mktemp("slicer")) as started:
        yield started


@pytest.fixture
def desktop(application):
    """The shared Slicer instance with an empty scene. Any fault that Slicer would only log fails the test."""
    import slicer

    from host import faults

    yield application
    slicer.mrmlScene.Clear(0)
    for record in (application.answers, application.messages, application.opened):
        record.clear()
    faults.raise_recorded_faults()
