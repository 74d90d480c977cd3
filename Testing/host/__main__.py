"""Run a module's self-test in a new test host: `cd Testing; python -m host RadscorePredictor [DIRECTORY...]`."""

import sys
import tempfile
import unittest

from host import faults
from host.desktop import Desktop

name, *module_paths = sys.argv[1:]
with tempfile.TemporaryDirectory() as directory, Desktop(directory, module_paths) as desktop:
    desktop.load_module(name)
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(getattr(sys.modules[name], f"{name}Test"))
    outcome = unittest.TextTestRunner(verbosity=2).run(tests)
faults.raise_recorded_faults()
sys.exit(not (outcome.wasSuccessful() and outcome.testsRun))
