"""Check that every job definition resolves. Implementations are imported lazily, so no other test covers them all."""

import ast
import inspect
import pickle
import subprocess
import sys

import pytest

from radscore.slicer_ext import jobs

JOB_FUNCTIONS = [value for value in vars(jobs).values() if inspect.isfunction(value)]


@pytest.mark.parametrize("function", JOB_FUNCTIONS, ids=lambda function: function.__name__)
def test_job_resolves_and_matches_callee_signature(function):
    assert pickle.loads(pickle.dumps(function)) is function
    nodes, callees = list(ast.walk(ast.parse(inspect.getsource(function)))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            if ".mrml" in node.module:
                pytest.importorskip("slicer")
            exec(ast.unparse(node), {}, callees)
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in callees]
    assert {call.func.id for call in calls} == set(callees)
    for call in calls:
        keywords = {keyword.arg: None for keyword in call.keywords}
        signature = inspect.signature(callees[call.func.id])
        if None in keywords:  # **options supplies the rest
            signature.bind_partial(*call.args, **{name: None for name in keywords if name})
        else:
            signature.bind(*call.args, **keywords)


def test_jobs_import_without_third_party_packages():
    root = inspect.getfile(jobs).rpartition("radscore")[0]
    subprocess.run([sys.executable, "-S", "-c", "import radscore.slicer_ext.jobs"], cwd=root, check=True)
