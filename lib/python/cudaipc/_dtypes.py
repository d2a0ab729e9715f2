# SPDX-License-Identifier: LGPL-2.1-or-later
"""DLPack's types, by the names that the array libraries give them."""

import re

DType = tuple[int, int, int]
"""DLPack's code, bits and lanes."""

UNSIGNED = 1

_FAMILIES = {"int": 0, "uint": UNSIGNED, "float": 2, "handle": 3, "bfloat": 4, "complex": 5}
_SINGLES = {
    "bool": (6, 8),
    "float8_e3m4": (7, 8),
    "float8_e4m3": (8, 8),
    "float8_e4m3b11fnuz": (9, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
    "float6_e2m3fn": (15, 6),
    "float6_e3m2fn": (16, 6),
    "float4_e2m1fn": (17, 4),
}
_ALIASES = {"bool_": "bool", "half": "float16", "double": "float64"}
_NAME = re.compile(r"(([a-z]+)(\d*)(?:_\w+?)?)(?:_?x([1-9]\d{0,3}))?")


def name_of(dtype: DType) -> str:
    code, bits, lanes = dtype
    names = [name for name, single in _SINGLES.items() if single == (code, bits)]
    names += [f"{name}{bits}" for name, family in _FAMILIES.items() if family == code]
    return (names or [f"code{code}_{bits}"])[0] + (f"_x{lanes}" if lanes > 1 else "")


def dtype_of(given: object) -> DType:
    """From a name, or from NumPy's, PyTorch's, CuPy's or JAX's own object for a type."""
    name = (given.__name__ if isinstance(given, type) else str(given)).removeprefix("torch.")
    if match := _NAME.fullmatch(_ALIASES.get(name, name)):
        whole, family, bits, lanes = match.groups()
        if whole in _SINGLES:
            return (*_SINGLES[whole], int(lanes or 1))
        if family in _FAMILIES and whole == family + bits and 0 < int(bits or 0) <= 128:
            return _FAMILIES[family], int(bits), int(lanes or 1)
    raise ValueError(f"dtype is {given!r}; give one with its size, such as 'float16' or 'int64'")


def itemsize_of(dtype: DType) -> int:
    return -(-dtype[1] * dtype[2] // 8)


def dtype_in(view: memoryview) -> DType | None:
    """None if DLPack has no such type. It does not look at the byte order."""
    kinds = {"bhilqn": 0, "BHILQNc": UNSIGNED, "efd": 2, "?": 6}
    letters = view.format.lstrip("@=<>!")
    codes = [code for known, code in kinds.items() if len(letters) == 1 and letters in known]
    codes += [5] if letters in ("Zf", "Zd") else []
    return (codes[0], 8 * view.itemsize, 1) if codes else None
