# SPDX-License-Identifier: LGPL-2.1-or-later
"""A JSON-like dict as the fields of a GStreamer structure, and any structure as a dict.

Numbers, booleans and strings are fields of their own types. Any other value is a string of JSON, in
a field whose name ends in ".json". In a name, what GStreamer cannot take is "+" and two hex digits.
"""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

from ._frame import CustomMeta, ReadOnlyDict

_JSON = ".json"
_INTEGERS = {
    "int": range(-(2**31), 2**31),
    "gint64": range(-(2**63), 2**63),
    "guint64": range(2**64),
}
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys([*_INTEGERS, "uint", "glong", "gulong", "guchar", "uchar"], int),
    "float": float,
    "double": float,
    "boolean": "true".__eq__,
    "fraction": lambda text: Fraction(*map(int, text.split("/", 1))),
    "buffer": bytes.fromhex,
}

# A name, a type, and text, a list of items or a tuple of fields.
Field = tuple[str, str, Any]


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not like JSON")
    return value.tolist()


def _name_for(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"meta has the key {key!r}; give a str")
    raw = key.encode(errors="surrogatepass")
    return re.sub(rb"[^\w/:-]", lambda odd: b"+%02x" % odd[0][0], raw).decode() or "+"


def _key_for(name: str) -> str:
    raw = re.sub(
        rb"\+([0-9a-f]{2})|^\+$", lambda odd: bytes.fromhex((odd[1] or b"").decode()), name.encode()
    )
    try:
        return raw.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return name


def _field_for(key: str, value: Any) -> Field:
    name = _name_for(key)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool):
        return name, "boolean", "true" if value else "false"
    if isinstance(value, int):
        for kind, numbers in _INTEGERS.items():
            if int(value) in numbers:
                return name, kind, str(int(value))
    # GStreamer's parser refuses a subnormal number.
    if isinstance(value, float) and math.isfinite(value) and not 0 < abs(value) < 1e-307:
        return name, "double", repr(float(value))
    if isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value):
        return name, "string", str.__str__(value)
    try:
        return name + _JSON, "string", json.dumps(value, separators=(",", ":"), default=_plain)
    except (TypeError, ValueError) as error:
        raise type(error)(f"meta[{key!r}] cannot be published: {error}") from None


def fields_for(meta: Mapping[str, Any] | None) -> list[Field]:
    if meta is None:
        return []
    if not isinstance(meta, Mapping):
        raise TypeError(f"meta is a {type(meta).__name__}; give a dict")
    return [_field_for(key, value) for key, value in meta.items()]


def _value_in(kind: str, value: Any) -> Any:
    """What does not parse as its type stays text."""
    if isinstance(value, tuple):
        return _dict_in(value)
    if isinstance(value, list):
        return [_value_in(item_kind, item) for _, item_kind, item in value]
    with contextlib.suppress(ValueError, ZeroDivisionError):
        return _READERS.get(kind, str)(value)
    return value


def _dict_in(fields: Iterable[Field]) -> dict[str, Any]:
    return {name: _value_in(kind, value) for name, kind, value in fields}


def meta_in(fields: list[Field]) -> ReadOnlyDict:
    meta = {}
    for name, value in _dict_in(fields).items():
        if name.endswith(_JSON) and isinstance(value, str):
            with contextlib.suppress(ValueError, RecursionError):
                value, name = json.loads(value), name.removesuffix(_JSON)
        meta[_key_for(name)] = value
    return ReadOnlyDict(meta)


def custom_metas_in(metas: list[tuple[str, list[Field]]]) -> tuple[CustomMeta, ...]:
    return tuple(CustomMeta(name, _dict_in(fields)) for name, fields in metas)
