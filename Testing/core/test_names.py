import pytest

from radscore.core.names import normalize_level


@pytest.mark.parametrize("spelling", ["Train", " train ", "train.", "ｔｒａｉｎ"])
def test_level_spellings_are_equal(spelling):
    assert normalize_level(spelling) == "train"
