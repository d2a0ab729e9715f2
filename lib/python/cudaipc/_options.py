# SPDX-License-Identifier: LGPL-2.1-or-later
"""The options that people write in more than one way."""

import numbers
import operator
import os
from collections.abc import Iterable
from fractions import Fraction

from . import _native

Address = str | os.PathLike[str]
Rate = float | Fraction | str | None


def address_from(given: Address, name: str = "address") -> str:
    """The path or the @name, whichever way it is written."""
    if not isinstance(given, str | bytes | os.PathLike):
        raise TypeError(f"{name} is {given!r}; give a path or '@name'")
    return _native.plain_address(os.fsdecode(given))


def addresses_from(given: Address | Iterable[Address], name: str) -> list[str]:
    """One text may have several, as the elements take them."""
    if isinstance(given, str):
        given = _native.items_in(given)
    elif isinstance(given, bytes | os.PathLike) or not isinstance(given, Iterable):
        given = [given]
    return [address_from(address, name) for address in given]


def rate_from(given: Rate, name: str) -> Fraction:
    """0 for none."""
    try:
        exact = isinstance(given, str | numbers.Rational)
        rate = Fraction(given if exact and given else float(given or 0))
    except (ArithmeticError, TypeError, ValueError):
        rate = Fraction(-1)
    if rate < 0:
        raise ValueError(f"{name} is {given!r}; give frames a second, such as 30 or '30000/1001'")
    return rate


def uids_from(given: Iterable[int] | int | str) -> str:
    """As the elements take them."""
    if isinstance(given, str):
        return given
    try:
        uids = given if isinstance(given, Iterable) else [given]
        return ",".join(str(operator.index(uid)) for uid in uids)
    except TypeError:
        raise TypeError(f"allowed_uids is {given!r}; give numbers, such as [1000, 1001]") from None


def check_short(seconds: object, name: str, most: int, example: float) -> None:
    """The elements take these in nanoseconds."""
    if isinstance(seconds, numbers.Real) and most < float(seconds) < float("inf"):
        raise ValueError(f"{name} is {seconds}; give at most {most} s, such as {example}")
