# SPDX-License-Identifier: LGPL-2.1-or-later
"""From frames to a model's input, and from its boxes back to the frames."""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._arrays import gpu_of, open_tensor
from ._dtypes import dtype_of, name_of
from ._frame import Region
from ._native import Frame
from ._streams import LEGACY_DEFAULT, WHOLE_CONTEXT, Stream, current_streams, handle_of

__all__ = ["Batch", "batch"]

_DTYPES = ("float16", "bfloat16", "float32")  # In the order of the extension's numbers.

Box = tuple[float, float, float, float]
Triple = tuple[float, float, float]


def _listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


class Batch:
    """A dense array of N by 3 by height by width, for `torch.from_dlpack` or any other reader.

    It has an entry for each frame or region. `array` is a `cudaipc.Tensor`, or the given `out`.
    """

    def __init__(self, array: Any, plan: _native.BatchPlan) -> None:
        self.array = array
        self._plan = plan

    def __len__(self) -> int:
        return len(self._plan)

    def frame_index(self, entry: int) -> int:
        """Which of the frames an entry comes from."""
        return self._entry(entry)[0]

    def to_frame(self, entry: int, boxes: Any) -> list[Box]:
        """Maps (left, top, right, bottom) boxes in an entry's pixels to its frame's pixels.

        What lies in the padding, or beyond the entry, is cut off.
        """
        _, (x, y, width, height), (left, top, wide, high) = self._entry(entry)

        def across(value: float) -> float:
            return x + min(max(value - left, 0), wide) * width / max(wide, 1)

        def down(value: float) -> float:
            return y + min(max(value - top, 0), high) * height / max(high, 1)

        rows = [_listed(box) for box in _listed(boxes)]
        if not all(isinstance(row, Sequence) and len(row) == 4 for row in rows):
            raise ValueError("boxes must have a row of left, top, right and bottom for each box")
        if rows and all(abs(number) <= 1 for row in rows for number in row):
            _native.refuse_fractions(rows[0], "the first of the boxes")
        return [(across(a), down(b), across(c), down(d)) for a, b, c, d in rows]

    def to_regions(
        self, entry: int, boxes: Any, labels: Any = None, confidences: Any = None
    ) -> list[Region]:
        """The same, as regions to publish. `labels` and `confidences` have one for each box."""
        corners = [[round(value) for value in box] for box in self.to_frame(entry, boxes)]
        names = [""] * len(corners) if labels is None else list(_listed(labels))
        levels = [None] * len(corners) if confidences is None else list(_listed(confidences))
        if not len(corners) == len(names) == len(levels):
            raise ValueError(
                f"{len(corners)} boxes, {len(names)} labels, {len(levels)} confidences"
            )
        return [
            Region(left, top, right - left, bottom - top, str(name), level)
            for (left, top, right, bottom), name, level in zip(corners, names, levels, strict=True)
        ]

    def _entry(self, entry: int) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        if not -len(self) <= entry < len(self):
            raise IndexError(f"there is no entry {entry} in a batch of {len(self)}")
        return self._plan.entry(entry % len(self))

    def __dlpack__(self, **options: Any) -> object:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return self.array.__dlpack_device__()

    def __getattr__(self, name: str) -> Any:
        """The array's `shape`, `dtype`, interfaces and the rest."""
        if name == "array":
            raise AttributeError(name)
        return getattr(self.array, name)


def _triple(given: Any, name: str) -> Triple:
    try:
        values = [float(value) for value in (given if isinstance(given, tuple) else [given])]
    except (TypeError, ValueError):
        values = []
    if len(values) not in (1, 3) or not all(abs(value) < 1e30 for value in values):
        raise ValueError(f"{name} is {given!r}; give a number, or one for each of R, G and B")
    red, green, blue = values * (3 // len(values))
    return red, green, blue


@functools.lru_cache(maxsize=64)
def _recipe_for(
    size: Any, dtype: object, fit: str, fill: float, mean: Any, std: Any
) -> tuple[_native.BatchRecipe, tuple[int, int], str]:
    try:
        height, width = map(operator.index, size if isinstance(size, tuple) else (size, size))
    except (TypeError, ValueError):
        height = width = 0
    if not 0 < min(height, width) <= max(height, width) <= _native.MAX_BATCH_SIDE:
        raise ValueError(
            f"size is {size!r}; give (height, width), each from 1 to {_native.MAX_BATCH_SIDE}"
        )
    if (name := name_of(dtype_of(dtype))) not in _DTYPES:
        raise ValueError(f"dtype is {dtype!r}; use one of {', '.join(_DTYPES)}")
    if fit not in ("letterbox", "stretch"):
        raise ValueError(f"fit is {fit!r}; use 'letterbox' or 'stretch'")
    if not 0 <= fill <= 1:
        raise ValueError(f"fill is {fill}; give a brightness from 0 to 1, such as 114 / 255")
    deviations = _triple(1 if std is None else std, "std")
    if any(abs(value) < 1e-30 for value in deviations):
        raise ValueError(f"std is {std!r}, and the values are divided by it")
    means = _triple(0 if mean is None else mean, "mean")
    recipe = _native.BatchRecipe(
        height, width, _DTYPES.index(name), fit == "stretch", fill, means, deviations
    )
    return recipe, (height, width), name


def _hashable(value: Any) -> Any:
    if value is None or type(value) is tuple:
        return value
    value = _listed(value)
    return tuple(value) if isinstance(value, list | tuple) else value


def _crops_for(frames: Sequence[Frame], regions: Any) -> list[list[int]]:
    if regions is True:
        regions = [getattr(frame, "regions", ()) for frame in frames]
    lists = list(regions.values() if isinstance(regions, Mapping) else regions)
    try:
        boxes = [(i, tuple(box)[:4]) for i, some in enumerate(lists) for box in _listed(some)]
        crops = [[i, *(round(float(n)) for n in (x, y, w, h))] for i, (x, y, w, h) in boxes]
    except (TypeError, ValueError, OverflowError):
        boxes, crops, lists = [], [], [None] * (len(frames) + 1)
    if len(lists) != len(frames) or any(abs(n) >> 31 for crop in crops for n in crop):
        raise ValueError(
            "regions must be True, or have a list for each frame, of Region or of "
            "(x, y, width, height)"
        )
    for _, box in boxes:
        _native.refuse_fractions([float(number) for number in box], "one of the regions")
    return crops


def _address_of(out: Any, gpu: int | None, stream: int, shape: tuple[int, ...], dtype: str) -> int:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out is a {type(out).__name__}; give an array that supports DLPack")
    if gpu_of(out) != gpu:
        where = "in host memory" if gpu is None else f"on GPU {gpu}"
        raise ValueError(f"out must be {where}, as the frames are")
    # The address stays valid after the capsule has gone, since the caller has the array.
    source = open_tensor(out, None if gpu is None else stream)
    layout = source.layout
    if (layout.shape, name_of(layout.dtype)) != (shape, dtype) or not layout.is_dense():
        raise ValueError(
            f"out must be a contiguous {shape} of {dtype}, "
            f"and is {layout.shape} of {name_of(layout.dtype)}"
        )
    if _native.is_read_only(source.owner) and 0 not in shape:
        raise ValueError("out is read-only")
    return layout.address


def batch(
    frames: Frame | Iterable[Frame] | Mapping[Any, Frame],
    size: int | Sequence[int] = (640, 640),
    dtype: object = "float16",
    *,
    fit: Literal["letterbox", "stretch"] = "letterbox",
    regions: bool | Iterable[Iterable[Any]] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    fill: float = 0.0,
    out: Any = None,
    stream: Stream | None = None,
) -> Batch:
    """Converts frames of any size and format to RGB from 0 to 1, and then to (x - mean) / std.

    `size` is (height, width). A letterbox is centred, and padded with the brightness `fill`. With
    `regions`, each is an entry in place of the frames: True takes each frame's own.

    On a GPU it queues one kernel on `stream`, by default PyTorch's or CuPy's current one.
    """
    recipe, sides, name = _recipe_for(
        _hashable(size), dtype, fit, fill, _hashable(mean), _hashable(std)
    )
    if isinstance(frames, Frame):
        frames = (frames,)
    frames = tuple(frames.values() if isinstance(frames, Mapping) else frames)
    has_crops = regions is not None and regions is not False
    plan = _native.BatchPlan(recipe, frames, _crops_for(frames, regions) if has_crops else None)
    gpu, handle = plan.gpu, LEGACY_DEFAULT
    if gpu is not None:
        if stream is None:
            stream = next(iter(current_streams(gpu).values()), LEGACY_DEFAULT)
        if (handle := handle_of(stream)) == WHOLE_CONTEXT:
            raise ValueError("a batch needs one stream to run on")
    if out is None:
        return Batch(plan.write(None, stream), plan)
    plan.write(_address_of(out, gpu, handle, (len(plan), 3, *sides), name), stream)
    return Batch(out, plan)
