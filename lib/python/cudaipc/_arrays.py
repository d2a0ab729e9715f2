# SPDX-License-Identifier: LGPL-2.1-or-later
"""Where the samples of another library's array lie."""

from array import array as typed_array
from typing import Any, NamedTuple

from . import _native
from ._dtypes import DType, dtype_in, itemsize_of

_DL_CPU, _DL_CUDA, _DL_PINNED, _DL_MANAGED = 1, 2, 3, 13


class Layout(NamedTuple):
    """Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType

    @property
    def itemsize(self) -> int:
        return itemsize_of(self.dtype)

    def is_dense(self) -> bool:
        dense = dense_strides(self.shape, self.itemsize)
        steps = zip(self.shape, self.strides, dense, strict=True)
        return 0 in self.shape or all(step == wanted for n, step, wanted in steps if n > 1)

    def at(self, index: int) -> "Layout":
        address = self.address + index * self.strides[0]
        return Layout(address, self.shape[1:], self.strides[1:], self.dtype)


class Source(NamedTuple):
    """Valid while `owner` lives."""

    layout: Layout
    device: int | None
    owner: object
    must_outlive_copy: bool = False


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length
    return tuple(reversed(strides))


def gpu_of(array: Any) -> int | None:
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, ordinal = array.__dlpack_device__()
    if kind not in (_DL_CPU, _DL_CUDA, _DL_PINNED, _DL_MANAGED):
        raise ValueError(f"the array is in neither host nor CUDA memory (DLPack device {kind})")
    return int(ordinal) if kind in (_DL_CUDA, _DL_MANAGED) else None


def open_tensor(array: Any, stream: int | None) -> Source:
    """`stream` is DLPack's: the one on which the array will be read."""
    # The capsule is never consumed, so dropping it gives the array back.
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    address, shape, steps, dtype = _native.describe_tensor(capsule)
    itemsize = itemsize_of(dtype)
    strides = tuple(step * itemsize for step in steps) if steps else dense_strides(shape, itemsize)
    return Source(Layout(address, shape, strides, dtype), gpu_of(array), capsule)


def open_host_array(array: Any) -> Source:
    # The buffer protocol comes first, since NumPy's DLPack refuses big-endian arrays, and before
    # NumPy 2.1 read-only ones.
    has_dlpack = hasattr(array, "__dlpack__")
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError):
        if has_dlpack:
            return open_tensor(array, None)
        kind = type(array).__name__
        raise TypeError(f"{kind} supports neither DLPack nor the buffer protocol") from None
    if not (dtype := dtype_in(view)):
        raise ValueError(f"the array's samples, of format {view.format!r}, are no plain numbers")

    shape, strides, itemsize = view.shape or (), view.strides or (), view.itemsize
    if view.format[0] in ">!" and itemsize > 1:
        word = itemsize // 2 if "Z" in view.format else itemsize
        samples = typed_array({2: "H", 4: "I", 8: "Q"}[word], view.tobytes())
        samples.byteswap()
        view, strides = memoryview(samples), dense_strides(shape, itemsize)
    elif not has_dlpack and not view.c_contiguous:
        view, strides = memoryview(view.tobytes()), dense_strides(shape, itemsize)
    return Source(Layout(_native.address_of(view), shape, strides, dtype), None, view)
