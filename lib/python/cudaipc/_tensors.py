# SPDX-License-Identifier: LGPL-2.1-or-later
"""Getting other libraries' arrays into a producer's tensors."""

import math
from collections.abc import Mapping
from typing import Any

from . import _native
from ._link import Countdown
from ._native import Tensor
from ._streams import Stream
from ._writing import copy_in, open_array


def _made_dense(array: Any) -> Any:
    """By the array's own library, which may queue a kernel on its current stream."""
    if hasattr(array, "resolve_conj"):
        return array.detach().resolve_conj().resolve_neg().contiguous()
    if hasattr(array, "flags") and not array.flags.c_contiguous:
        return array.copy(order="C")
    return array


def _copied_in(
    link: _native.Producer,
    array: Any,
    stream: Stream | None,
    follows_source: bool,
    timeout: Countdown | None,
) -> Tensor:
    # Before a view that takes no memory, such as a broadcast one, is made dense.
    size = math.prod(getattr(array, "shape", ())) * getattr(array, "itemsize", 1)
    if size > 4 << 30:
        raise ValueError(f"a tensor of {size} bytes exceeds the limit of 4 GiB")
    source, stream = open_array(_made_dense(array), stream)
    layout = source.layout
    if not layout.is_dense():
        raise ValueError("it is not contiguous; pass a contiguous copy")
    backend = "host" if follows_source and source.device is None else "auto"
    tensor = link.borrow_tensor(layout.shape, layout.dtype, backend, timeout)
    copy_in(tensor, tensor.device, source, stream, 0)
    return tensor


def attachments_for(
    link: _native.Producer,
    tensors: Mapping[str, Any] | None,
    stream: Stream | None,
    follows_source: bool,
    timeout: Countdown | None,
) -> list[tuple[str, Tensor]]:
    """With `follows_source`, an array in host memory stays in host memory."""
    if tensors is None:
        return []
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors is a {type(tensors).__name__}; give a dict of names and arrays")
    if len(tensors) > _native.MAX_TENSORS:
        raise ValueError(f"{len(tensors)} tensors exceed the limit of {_native.MAX_TENSORS}")
    attachments = []
    for name, array in tensors.items():
        try:
            is_ready = isinstance(array, Tensor) and _native.is_borrowed(array)
            tensor = array if is_ready else _copied_in(link, array, stream, follows_source, timeout)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"tensor {name!r}: {error}") from None
        if stream is not None:
            tensor.record_stream(stream)
        attachments.append((name, tensor))
    return attachments
