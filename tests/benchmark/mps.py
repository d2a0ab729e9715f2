# SPDX-License-Identifier: LGPL-2.1-or-later
"""A daemon of NVIDIA's Multi-Process Service that only the benchmark's own workers can find."""

import contextlib
import os
import subprocess
import tempfile

CONTROL = "nvidia-cuda-mps-control"


@contextlib.contextmanager
def daemon():
    """Yields the environment that makes a process its client."""
    with tempfile.TemporaryDirectory() as directory:
        private = {"CUDA_MPS_PIPE_DIRECTORY": directory, "CUDA_MPS_LOG_DIRECTORY": directory}
        env = os.environ | private
        subprocess.run([CONTROL, "-d"], env=env, check=True)
        try:
            yield private
        finally:
            subprocess.run([CONTROL], input=b"quit\n", env=env, check=True)


def has_server(private):
    """The daemon starts a server for its first client. Without one, CUDA runs time-sliced."""
    ask = {"input": "get_server_list\n", "env": os.environ | private, "text": True}
    return subprocess.check_output([CONTROL], **ask).strip().isdigit()
