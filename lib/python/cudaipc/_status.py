# SPDX-License-Identifier: LGPL-2.1-or-later
"""What `cudaipc stat --json` shows. docs/command.md gives the fields."""

import contextlib
import json
import math
import os
from stat import S_ISSOCK
from typing import Any

from ._errors import NoProducerError
from ._native import survey
from ._options import Address, address_from


def sockets_in(directory: str) -> list[str]:
    """Files, and the directory itself, may go at any moment."""
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                if S_ISSOCK(entry.stat().st_mode):
                    found.append(entry.path)
    return found


def _statuses(addresses: list[str], timeout: float) -> list[dict[str, Any]]:
    if not isinstance(timeout, int | float) or not 1e-6 <= timeout < math.inf:
        raise ValueError(f"timeout is {timeout!r}; give a positive number of seconds")
    statuses: list[dict[str, Any]] = json.loads(survey(addresses, timeout))
    return statuses


def stat(address: Address, timeout: float = 2.0) -> dict[str, Any]:
    """A producer's status. It takes no frames. Raises `NoProducerError` if none answers."""
    path = address_from(address)
    if not path.startswith("@") and os.path.isdir(path):
        raise ValueError(f"{path!r} is a directory; use cudaipc.discover() for its streams")
    (status,) = _statuses([path], timeout)
    if not status["ok"]:
        raise NoProducerError(status["problem"])
    return status


def discover(directory: Address, timeout: float = 2.0) -> dict[str, dict[str, Any]]:
    """The status of each producer in a directory that answers, by address."""
    path = address_from(directory, "directory")
    if not os.path.isdir(path):
        raise ValueError(f"{path!r} is no directory; use cudaipc.stat() for one address")
    addresses = sorted(sockets_in(path))
    answers = zip(addresses, _statuses(addresses, timeout), strict=True)
    return {address: status for address, status in answers if status["ok"]}
