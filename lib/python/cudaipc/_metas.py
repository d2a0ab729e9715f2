# SPDX-License-Identifier: LGPL-2.1-or-later
"""The values of a meta that are no plain number, boolean or string."""

import json
from collections.abc import Callable
from fractions import Fraction
from typing import Any

# By GStreamer's name. Its text for a range of numbers is JSON too.
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["int", "gint64", "double", "glong", "gulong", "guchar", "uchar"], json.loads),
    "fraction": lambda text: Fraction(*map(int, text.split("/", 1))),
    "buffer": bytes.fromhex,
}


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not like JSON")
    return value.tolist()


def json_for(owner: str, key: str, value: object) -> bytes:
    try:
        return json.dumps(value, separators=(",", ":"), default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise type(error)(f"{owner}[{key!r}] cannot be published: {error}") from None


def json_in(key: str, text: str) -> tuple[str, object]:
    """An element may have set such a field to any text, which then stays as the element has it."""
    try:
        return key, json.loads(text)
    except (ValueError, RecursionError):
        return key + ".json", text


def other_in(kind: str, text: str) -> object:
    """What does not parse as its type stays text."""
    try:
        return _READERS.get(kind, str)(text)
    except (ValueError, ZeroDivisionError, RecursionError):
        return text
