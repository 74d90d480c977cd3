"""The feature cache."""

from pathlib import Path

import numpy as np

from radscore.core.notices import Notice
from radscore.features.cache import get_or_compute


def test_cached_notice_keeps_structure(tmp_path):
    cause = Notice("cause", "{path} has {count:,} voxels. Set {option.force}.", path=Path("a"), count=np.int64(1200))
    notice = Notice("outer", "{names:1}: {cause}", names=("x", "y"), cause=cause)
    get_or_compute(tmp_path, ["key"], lambda: {"values": [0.1 + 0.2], "notices": [notice]})
    content, was_computed = get_or_compute(tmp_path, ["key"], dict)
    [actual] = content["notices"]
    assert (content["values"], was_computed) == ([0.1 + 0.2], False)
    assert (actual.code, actual.template, actual.parameters["names"]) == ("outer", notice.template, ["x", "y"])
    assert actual.parameters["cause"].parameters == {"path": "a", "count": 1200}
    assert actual.format_message(str.upper) == notice.format_message(str.upper)


def test_altered_entry_is_recomputed(tmp_path):
    get_or_compute(tmp_path, ["key"], lambda: {"values": [1.25]})
    [path] = tmp_path.rglob("*.json")
    path.write_text(path.read_text().replace("1.25", "1.75"))
    assert get_or_compute(tmp_path, ["key"], lambda: {"values": [1.25]}) == ({"values": [1.25]}, True)
