"""For any file content, a reader returns a usable value or raises `RadscoreError`. See also Testing/fuzz.py."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radscore.core.errors import RadscoreError
from support.readers import READERS, get_sample_files, mutate_document


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("mutated") / "input"


@pytest.mark.parametrize("kind", READERS)
def test_valid_sample_is_accepted(path, kind):
    path.write_bytes(get_sample_files(kind)[0])
    READERS[kind](path)


@pytest.mark.parametrize("kind", READERS)
@given(st.data())
def test_mutated_bytes(path, kind, data):
    content = data.draw(st.sampled_from(get_sample_files(kind)))
    start, removed_count = data.draw(st.integers(0, len(content))), data.draw(st.sampled_from([0, 1, 4, len(content)]))
    path.write_bytes(content[:start] + data.draw(st.binary(max_size=4)) + content[start + removed_count :])
    with suppress(RadscoreError):
        READERS[kind](path)


@pytest.mark.parametrize("kind", ["signature", "protocol", "recipe"])
@settings(max_examples=100)
@given(st.data())
def test_mutated_values(path, kind, data):
    path.write_bytes(mutate_document(kind, lambda items: items[data.draw(st.integers(0, len(items) - 1))]))
    with suppress(RadscoreError):
        READERS[kind](path)
