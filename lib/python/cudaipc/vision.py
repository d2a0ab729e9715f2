# SPDX-License-Identifier: LGPL-2.1-or-later
"""From frames to a model's input, and from its boxes back onto the frames."""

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

__all__ = ["Batch", "batch", "draw"]

# These two are in the order of the C API's numbers.
_DTYPES = ("float16", "bfloat16", "float32", "uint8")
_FITS = ("letterbox", "stretch", "crop")

Triple = tuple[float, float, float]


def _listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


_ROWS = "give a row of left, top, right and bottom for each box, or of x and y for each point"


def _rows_of(boxes: Any) -> list[Any]:
    def plain(item: Any) -> Any:
        item = _listed(item)
        return [plain(part) for part in item] if isinstance(item, list | tuple) else item

    rows = [plain(row) for row in _listed(boxes)]
    are_boxes = all(isinstance(row, list) and len(row) == 4 for row in rows)
    if (
        rows
        and are_boxes
        and all(isinstance(n, int | float) and abs(n) <= 1 for row in rows for n in row)
    ):
        _native.refuse_fractions(rows[0], "the first of the boxes")
    return rows


class Batch:
    """A dense array of pictures, for `torch.from_dlpack` or any other reader.

    It has an entry for each frame or region. `array` is a `cudaipc.Tensor`, or the given `out`.
    """

    def __init__(self, array: Any, plan: _native.BatchPlan) -> None:
        self.array = array
        self._plan = plan

    def __len__(self) -> int:
        return len(self._plan)

    def frame_index(self, entry: int) -> int:
        """Which of the frames an entry comes from."""
        return self._plan.frame_index(self._entry(entry))

    def to_frame(self, entry: int, boxes: Any) -> list[Any]:
        """Maps boxes or points from an entry's pixels to its frame's.

        A box is (left, top, right, bottom). A point is (x, y), or has a third number that stays as
        it is. The lists may be nested. What lies in the padding, or beyond the entry, is cut off.
        """
        index = self._entry(entry)

        def move(item: Any) -> Any:
            if not isinstance(item, Sequence) or isinstance(item, str):
                raise ValueError(_ROWS)
            if all(isinstance(part, Sequence) for part in item):
                return [move(part) for part in item]
            if len(item) == 4:
                return tuple(self._plan.box(index, item)[0])
            if len(item) in (2, 3):
                return (*self._plan.point(index, item[:2]), *item[2:])
            raise ValueError(_ROWS)

        return [move(row) for row in _rows_of(boxes)]

    def to_regions(
        self,
        entry: int,
        boxes: Any,
        labels: Any = None,
        confidences: Any = None,
        tracks: Any = None,
    ) -> list[Region]:
        """The boxes as regions to publish, without those that lie wholly in the padding.

        `labels`, `confidences` and `tracks` have one for each box.
        """
        index, rows = self._entry(entry), _rows_of(boxes)
        if not all(isinstance(row, Sequence) and len(row) == 4 for row in rows):
            raise ValueError(_ROWS)
        names, levels, ids = (
            [blank] * len(rows) if given is None else list(_listed(given))
            for given, blank in ((labels, ""), (confidences, None), (tracks, None))
        )
        if not len(rows) == len(names) == len(levels) == len(ids):
            raise ValueError(
                f"{len(rows)} boxes, {len(names)} labels, {len(levels)} confidences, "
                f"{len(ids)} tracks"
            )
        regions = []
        details: Iterable[Any] = zip(rows, names, levels, ids, strict=True)
        for row, name, level, track in details:
            corners, is_inside = self._plan.box(index, row)
            left, top, right, bottom = map(round, corners)
            if is_inside:
                size = right - left, bottom - top
                regions.append(Region(left, top, *size, str(name), level, track))
        return regions

    def _entry(self, entry: int) -> int:
        if not -len(self) <= entry < len(self):
            raise IndexError(f"there is no entry {entry} in a batch of {len(self)}")
        return entry % len(self)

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
        raise ValueError(f"{name} is {given!r}; give a number, or one for each channel")
    red, green, blue = values * (3 // len(values))
    return red, green, blue


def _choice(given: object, name: str, choices: Sequence[str]) -> int:
    for index, choice in enumerate(choices):
        if str(given).lower() == choice.lower():
            return index
    raise ValueError(f"{name} is {given!r}; use one of {', '.join(choices)}")


@functools.lru_cache(maxsize=64)
def _recipe_for(
    size: Any, dtype: object, fill: float, mean: Any, std: Any, *ways: Any
) -> tuple[_native.BatchRecipe, tuple[int, int, int], str]:
    fit, antialias, layout, order = ways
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
    if isinstance(antialias, str):
        raise TypeError(f"antialias is {antialias!r}; give True or False")
    is_packed = _choice(layout, "layout", ("NCHW", "NHWC")) == 1
    recipe = _native.BatchRecipe(
        height,
        width,
        _DTYPES.index(name),
        _choice(fit, "fit", _FITS),
        (bool(antialias), is_packed, _choice(order, "order", ("RGB", "BGR")) == 1),
        fill,
        _triple(0 if mean is None else mean, "mean"),
        _triple(1 if std is None else std, "std"),
    )
    return recipe, (height, width, 3) if is_packed else (3, height, width), name


def _hashable(value: Any) -> Any:
    if value is None or type(value) is tuple:
        return value
    value = _listed(value)
    return tuple(value) if isinstance(value, list | tuple) else value


def _by_key(frames: Any, regions: Mapping[Any, Any]) -> list[Any]:
    if not isinstance(frames, Mapping):
        raise ValueError("regions is a dict, so frames must be one too, with the same keys")
    if frames and regions and not frames.keys() & regions.keys():
        raise ValueError(f"regions has the keys {list(regions)}, and frames has {list(frames)}")
    return [regions.get(key, ()) for key in frames]


def _crops_for(frames: Sequence[Frame], regions: Any) -> list[list[int]]:
    if regions is True:
        regions = [getattr(frame, "regions", ()) for frame in frames]
    lists = list(regions)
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


def _stream_for(gpu: int | None, stream: Stream | None) -> Stream | None:
    if gpu is not None and stream is None:
        return next(iter(current_streams(gpu).values()), LEGACY_DEFAULT)
    if gpu is not None and stream is not None and handle_of(stream) == WHOLE_CONTEXT:
        raise ValueError("a kernel needs one stream to run on")
    return stream


def batch(
    frames: Frame | Iterable[Frame] | Mapping[Any, Frame],
    size: int | Sequence[int] = (640, 640),
    dtype: object = "float16",
    *,
    fit: Literal["letterbox", "stretch", "crop"] = "letterbox",
    antialias: bool = False,
    layout: Literal["NCHW", "NHWC"] = "NCHW",
    order: Literal["RGB", "BGR"] = "RGB",
    regions: bool | Iterable[Iterable[Any]] | Mapping[Any, Iterable[Any]] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    fill: float = 0.0,
    out: Any = None,
    stream: Stream | None = None,
) -> Batch:
    """Converts frames, as they are displayed, to values from 0 to 1, and then to (x - mean) / std.

    `size` is (height, width). A letterbox is centred, and padded with the brightness `fill`. With
    `regions`, each is an entry in place of the frames: True takes each frame's own.

    On a GPU it queues its work on `stream`, by default PyTorch's or CuPy's current one.
    """
    recipe, shape, name = _recipe_for(
        _hashable(size), dtype, fill, _hashable(mean), _hashable(std), fit, antialias, layout, order
    )
    if regions is not None and isinstance(regions, Mapping):
        regions = _by_key(frames, regions)
    if isinstance(frames, Frame):
        frames = (frames,)
    elif not isinstance(frames, list | tuple) and isinstance(frames, Mapping):
        frames = frames.values()
    frames = tuple(frames)
    has_crops = regions is not None and regions is not False
    plan = _native.BatchPlan(recipe, frames, _crops_for(frames, regions) if has_crops else None)
    stream = _stream_for(gpu := plan.gpu, stream)
    if out is None:
        return Batch(plan.write(None, stream), plan)
    handle = LEGACY_DEFAULT if gpu is None or stream is None else handle_of(stream)
    plan.write(_address_of(out, gpu, handle, (len(plan), *shape), name), stream)
    return Batch(out, plan)


def draw(
    frame: Frame,
    regions: Iterable[Region] | None = None,
    blur: str | Iterable[object] = (),
    *,
    stream: Stream | None = None,
) -> Frame:
    """A new frame with the regions, by default the frame's own, as boxes with their labels.

    Those whose labels are in `blur` are hidden, and so is the whole frame if a join has found no
    results for it. The new frame can be forwarded. On a GPU the work is queued on `stream`.
    """
    labels = _native.items_in(blur) if isinstance(blur, str) else [str(label) for label in blur]
    return _native.draw(frame, regions, labels, _stream_for(getattr(frame, "device", None), stream))
