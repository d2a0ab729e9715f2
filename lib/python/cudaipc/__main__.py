# SPDX-License-Identifier: LGPL-2.1-or-later
"""`python -m cudaipc` is the `cudaipc` command."""

import os
import signal
import sys

from ._library import DIRECTORY

# Python ignores these, and the command would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(DIRECTORY / "cudaipc", ["cudaipc", *sys.argv[1:]])
