"""The feature cache: one small JSON file per result, named after the hash of everything that determines it."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from radscore.core.atomic_io import write_text
from radscore.core.errors import RadscoreError
from radscore.core.notices import Notice
from radscore.features.versions import get_library_versions

_PACKAGE = Path(__file__).resolve().parents[1]
_NOTICE_KEY = "$notice"


def get_cache_directory() -> Path:
    """Return the root of the feature and kernel caches: `RADSCORE_CACHE`, or else the user's cache directory."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("RADSCORE_CACHE") or user_cache_dir("radscore", appauthor=False)).resolve()


@cache
def get_extraction_versions() -> dict[str, str]:
    """Return the versions of the libraries that extraction uses, and a hash of its source code."""
    import scipy

    digest = hashlib.sha256()
    for path in sorted([*_PACKAGE.glob("imaging/**/*.py"), *_PACKAGE.glob("features/**/*.py")]):
        digest.update(path.read_bytes())
    return {**get_library_versions(), "scipy": scipy.__version__, "code": digest.hexdigest()[:16]}


def get_or_compute(
    cache_directory: Path, key: list[Any], compute: Callable[[], dict[str, Any]]
) -> tuple[dict[str, Any], bool]:
    """Return the result of `compute` cached in `cache_directory` for `key`, and whether `compute` was called.

    The result contains JSON values and notices. A corrupt or unwritable entry is treated as a cache miss.
    """
    name = hashlib.sha256(json.dumps([get_extraction_versions(), *key], sort_keys=True).encode()).hexdigest()
    path = cache_directory / "features" / name[:2] / f"{name}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        text = path.read_bytes()
        entry = json.loads(text)
        if entry["checksum"] == _compute_checksum(name, entry["content"]):
            return json.loads(text, object_hook=_decode_notice)["content"], False
    result = compute()
    content = _encode_value(result)
    with suppress(RadscoreError):
        write_text(path, json.dumps({"checksum": _compute_checksum(name, content), "content": content}))
    return result, True


def _encode_value(value: Any) -> Any:
    """Return `value` as JSON types. A notice is encoded as code, template and parameters, and a path as a string."""
    if isinstance(value, Notice):
        return {_NOTICE_KEY: [value.code, value.template, _encode_value(value.parameters)]}
    if isinstance(value, float | int | str | None):
        return value
    if isinstance(value, Mapping):
        return {key: _encode_value(item) for key, item in value.items()}
    if isinstance(value, Collection):
        return [_encode_value(item) for item in value]
    return value.item() if isinstance(value, np.generic) else str(value)


def _decode_notice(content: dict[str, Any]) -> Any:
    if _NOTICE_KEY not in content:
        return content
    code, template, parameters = content[_NOTICE_KEY]
    return Notice(code, template, **parameters)


def _compute_checksum(name: str, content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([name, content]).encode()).hexdigest()
