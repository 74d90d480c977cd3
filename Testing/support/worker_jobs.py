"""Job functions for testing the worker."""

import importlib
import os
import signal
import subprocess
import sys
import time

from radscore.core.errors import RadscoreError


def add_values(_, first, second):
    print("output of a library")
    return first + second


def count_steps(progress, step_count):
    for step in range(step_count):
        progress("Counting", step + 1, step_count)
        time.sleep(0.01)
    return step_count


def get_process_id(_):
    return os.getpid()


def reject_input(_, name):
    raise RadscoreError("test_rejection", "'{name}' is empty. Set {option.segment}.", name=name)


def kill_own_process(_):
    os.kill(os.getpid(), signal.SIGKILL)


def hang_with_subprocess(progress):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    progress("Subprocess", child.pid, child.pid)
    sum(range(10**12))  # compiled code that holds the GIL


def locate_module(_, name):
    return importlib.import_module(name).__file__


def locate_module_in_subprocess(_, name):
    command = [sys.executable, "-c", f"import {name}; print({name}.__file__)"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
