"""Assertions on the codes and parameters of errors and notices."""

from contextlib import contextmanager

import pytest

from radscore import RadscoreError


@contextmanager
def raises_error(code, **parameters):
    """Expect a `RadscoreError` with `code`, whose parameters include `parameters`."""
    with pytest.raises(RadscoreError) as raised:
        yield raised
    assert raised.value.code == code, raised.value
    assert {name: raised.value.parameters[name] for name in parameters} == parameters


def get_codes(notices):
    return [notice.code for notice in notices]
