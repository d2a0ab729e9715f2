# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints this Python's suffix for extensions, and where its headers and nanobind are.

find_headers.py DIRECTORY fetch|offline

nanobind is this Python's own if it has it, as under pip. Otherwise pip puts it in DIRECTORY.
"""

import importlib
import importlib.metadata
import subprocess
import sys
import sysconfig
from pathlib import Path

REQUIREMENT = "nanobind>=3.1,<4"  # As in pyproject.toml.


def find() -> str:
    nanobind = importlib.metadata.distribution("nanobind")
    if not nanobind.version.startswith("3."):
        raise importlib.metadata.PackageNotFoundError(REQUIREMENT)
    return str(nanobind.locate_file("nanobind"))


def main(directory: str, mode: str) -> None:
    include = Path(sysconfig.get_path("include"))
    if sys.hexversion < 0x030A0000 or not (include / "Python.h").is_file():
        sys.exit(f"{sys.executable} must be 3.10 or later, with its headers (python3-dev)")
    sys.path.insert(0, directory)
    try:
        found = find()
    except importlib.metadata.PackageNotFoundError:
        if mode != "fetch":
            sys.exit(f"install {REQUIREMENT}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        if subprocess.run([*pip, directory, REQUIREMENT], stdout=sys.stderr).returncode != 0:
            sys.exit(f"pip could not fetch {REQUIREMENT}")
        importlib.invalidate_caches()
        found = find()
    print(sysconfig.get_config_var("EXT_SUFFIX").lstrip("."), include, found, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
