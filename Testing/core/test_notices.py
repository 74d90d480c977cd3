"""Structured messages, and the rule that every error has one."""

import ast
import pickle
import re
from collections import Counter
from pathlib import Path

import pytest

from radscore import RadscoreError
from radscore.core.notices import Notice
from radscore.signature.scoring import Result

ROOT = Path(__file__).parents[2]
SOURCES = {
    path: ast.parse(path.read_text("utf-8"))
    for name in ("radscore", "RadscorePredictor", "RadscoreTrainer")
    for path in (ROOT / name).rglob("*.py")
}


def test_nested_options_are_formatted_and_user_text_is_not():
    cause = Notice("inner", "Set {option.force}.")
    error = RadscoreError(
        "outer", "'{name}': {cause} {names:2}", name="{option.jobs} `force`", cause=cause, names=list("abc")
    )
    restored = pickle.loads(pickle.dumps(error))
    assert (restored.code, restored.parameters, str(restored)) == (error.code, error.parameters, str(error))
    assert restored.notice.format_message(str.upper) == "'{option.jobs} `force`': Set FORCE. a, b and 1 more"


def test_codes_round_trip_through_json():
    result = Result(signature="s", radscore=0, features={}, additive=False, notices=[Notice("code", "Text.")])
    assert result.model_dump()["notices"] == ["Text."]
    assert Result.model_validate_json(result.model_dump_json()).notices[0].code == "code"


@pytest.mark.parametrize(
    "source",
    [
        "The mask '/home/O'Neil, Jane/ct.nii.gz'",
        "The mask 'C:\\Users\\Jane Doe\\ct.nii.gz'",
        "In /data/Doe/ct.nii.gz",
        Path("/Doe/ct.nii.gz"),
    ],
)
def test_redact_absolute_paths(source):
    text = Notice(
        "outer", "{cause}", cause=Notice("inner", "{source} is 1/2 empty", source=source)
    ).redact_absolute_paths()
    assert re.fullmatch(r"(The mask '|In )?ct\.nii\.gz'? is 1/2 empty", text)


def test_messages_outside_cli_name_no_flag():
    flags = [
        (path.name, node.value)
        for path, tree in SOURCES.items()
        for call in ast.walk(tree)
        for node in (
            ast.walk(call) if isinstance(call, ast.Raise | ast.Assign | ast.Return) and "cli" not in path.parts else ()
        )
        if isinstance(node, ast.Constant) and re.search(r"\w --(?!no-deps)[a-z]", str(node.value))
    ]
    assert not flags


def test_class_names_are_unique():
    names = Counter(node.name for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]
