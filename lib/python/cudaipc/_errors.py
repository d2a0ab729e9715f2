# SPDX-License-Identifier: LGPL-2.1-or-later
"""The C API's results as exceptions, and its warnings as records of the `cudaipc` logger."""

import logging


class Error(Exception):
    """A link has failed. The message names the cause and the way out."""


class RefusedError(Error):
    """The producer, or its socket file's mode, keeps this consumer out."""


class NoProducerError(Error):
    """No producer appeared within the connection timeout, or none answered `stat`."""


class WindowFullError(Error):
    """The consumer holds its whole window. It works again once a frame is released."""


class NoGpuError(Error):
    """There is no driver, or not the GPU that is needed."""


class OutOfMemoryError(Error):
    """There is no memory for this frame. There may be for the next."""


class EndOfStream(EOFError):  # noqa: N818 (It is no error.)
    """The producer has ended the stream."""


_EXCEPTIONS: dict[int, type[Exception]] = {
    -1: ValueError,
    -3: RefusedError,
    -4: NoProducerError,
    -5: WindowFullError,
    -7: NoGpuError,
    -9: OutOfMemoryError,
}


def exception_for(result: int, text: str) -> Exception:
    return _EXCEPTIONS.get(result, Error)(text)


def warn(text: str) -> None:
    logging.getLogger("cudaipc").warning("%s", text)
