# SPDX-License-Identifier: LGPL-2.1-or-later
# The extension in ../native, which has the docstrings.

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, NoReturn, SupportsFloat

from ._dtypes import DType
from ._frame import CustomMeta, Origin, ReferenceTimestamp, Region
from ._streams import Stream

MAX_BATCH_SIDE: int
MAX_TENSORS: int
VERSION: str
WINDOW_PATIENCE: float

class Pixels:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    @property
    def __array_interface__(self) -> dict[str, Any]: ...
    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn: ...

class Plane(Pixels):
    def __init__(self, frame: Frame, index: int) -> None: ...

class Tensor(Pixels):
    @property
    def dtype(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def backend(self) -> Literal["cuda", "host"]: ...
    @property
    def device(self) -> int | None: ...
    def copy(self, backend: Literal["auto", "cuda", "host"] = "auto") -> Tensor: ...
    def tobytes(self) -> bytes: ...
    def record_stream(self, stream: Stream) -> None: ...
    def release(self) -> None: ...

class Frame(Pixels):
    writable: bool
    device: int | None
    format: str
    caps: str
    width: int
    height: int
    connection: int
    sequence: int
    origin: Origin | None
    follows_gap: bool
    pts: int | None
    dts: int | None
    duration: int | None
    clock_time: int | None
    regions: tuple[Region, ...]
    keyframe: bool
    colorimetry: str | None
    meta: dict[str, Any]
    custom_metas: tuple[CustomMeta, ...]
    reference_timestamps: tuple[ReferenceTimestamp, ...]
    @property
    def tensors(self) -> dict[str, Tensor]: ...
    @property
    def backend(self) -> Literal["cuda", "host"]: ...
    @property
    def rate(self) -> Fraction | None: ...
    @property
    def planes(self) -> tuple[Plane, ...]: ...
    def copy(
        self, backend: Literal["auto", "cuda", "host"] = "auto", *, dense: bool = False
    ) -> Frame: ...
    def tobytes(self) -> bytes: ...
    def record_stream(self, stream: Stream) -> None: ...
    def release(self) -> None: ...
    def __enter__(self) -> Frame: ...
    def __exit__(self, *exception: object) -> None: ...

class Link:
    @property
    def closed(self) -> bool: ...
    def stats(self) -> tuple[int, int, int, int, int, int]: ...

def stray_write() -> str | None: ...

class Consumer(Link):
    def receive(self, timeout: float | None, /) -> Frame | None: ...
    def fileno(self) -> int: ...
    def __init__(
        self,
        address: str,
        *,
        name: str,
        window: int,
        buffer_size: int,
        connection_timeout: int,
        lossless: bool,
        forward_eos: bool,
        busy_poll_ns: int,
        wake_ahead_ns: int,
        max_rate: float,
        backend: str,
        device: int | None,
    ) -> None: ...
    def duplicate_fileno(self) -> int: ...
    def close(self) -> None: ...

class Producer(Link):
    def __init__(
        self,
        address: str,
        *,
        rate: Fraction,
        backend: str,
        device: int | None,
        perms: int,
        allowed_uids: str,
        max_clients: int,
        allow_lossless: bool,
        stall_timeout: int,
        keep_last: bool,
        pool_type: int,
    ) -> None: ...
    def log_warnings(self) -> None: ...
    def wait_for_consumers(self, count: int, timeout: float | None, /) -> bool: ...
    def borrow_picture(
        self,
        format: str,
        width: int,
        height: int,
        colorimetry: str | None,
        timeout: SupportsFloat | None,
        /,
    ) -> Frame: ...
    def borrow_tensor(
        self, shape: Sequence[int], dtype: DType, backend: str, timeout: SupportsFloat | None, /
    ) -> Tensor: ...
    def borrow_bytes(
        self, caps: str, size: int, in_host_memory: bool, timeout: SupportsFloat | None, /
    ) -> Frame: ...
    def publish(
        self,
        frame: Frame,
        pts: int | None,
        duration: int | None,
        regions: tuple[Region, ...],
        extras: tuple[object, ...] | None,
        timeout: SupportsFloat | None,
        /,
    ) -> None: ...
    def forward(
        self,
        frame: Frame,
        regions: tuple[Region, ...],
        extras: tuple[object, ...] | None,
        timeout: SupportsFloat | None,
        /,
    ) -> None: ...
    def publish_tensors(
        self,
        pts: int | None,
        duration: int | None,
        regions: tuple[Region, ...],
        extras: tuple[object, ...],
        timeout: SupportsFloat | None,
        /,
    ) -> None: ...
    def close(self, failure: bytes | None, /) -> None: ...

class BatchRecipe:
    def __init__(
        self,
        height: int,
        width: int,
        number: int,
        stretches: bool,
        fill: float,
        mean: Sequence[float],
        std: Sequence[float],
        /,
    ) -> None: ...

class BatchPlan:
    def __init__(
        self, recipe: BatchRecipe, frames: tuple[Frame, ...], crops: list[list[int]] | None, /
    ) -> None: ...
    @property
    def gpu(self) -> int | None: ...
    def __len__(self) -> int: ...
    def entry(self, index: int, /) -> tuple[int, tuple[int, ...], tuple[int, ...]]: ...
    def write(self, out: int | None, stream: Stream | None, /) -> Tensor | None: ...

def drop_kept_objects_for_ever() -> NoReturn: ...
def set_log(level: int, /) -> None: ...
def check_timeout(timeout: float, /) -> None: ...
def survey(addresses: list[str], timeout: float, /) -> str: ...
def address_of(view: memoryview, /) -> int: ...
def describe_tensor(capsule: object, /) -> tuple[int, tuple[int, ...], tuple[int, ...], DType]: ...
def is_read_only(capsule: object, /) -> bool: ...
def is_borrowed(tensor: Tensor, /) -> bool: ...
def sample_bytes(plane: Plane, /) -> int: ...
def is_channels_first(format: str, /) -> bool: ...
def pixels_per_group(format: str, /) -> int: ...
def fields_for(meta: Mapping[str, Any], /) -> bytes: ...
def write_plane(
    plane: Pixels, address: int, stride: int, stream: Stream | None, owner: object, /
) -> None: ...
