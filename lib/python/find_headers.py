# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints this Python's suffix for extensions, and where its headers, nanobind and dlpack.h are.

find_headers.py DIRECTORY fetch|offline

The last two are this Python's own if it has them, as under pip. Otherwise pip puts them in
DIRECTORY.
"""

import importlib
import importlib.metadata
import subprocess
import sys
import sysconfig
from pathlib import Path

# As in pyproject.toml. The second is from DLPack's makers, and is the one package with its header.
REQUIREMENTS = "nanobind>=3.1,<4", "apache-tvm-ffi>=0.1,<0.2"


def find() -> list[str]:
    nanobind, ffi = map(importlib.metadata.distribution, ("nanobind", "apache-tvm-ffi"))
    if not nanobind.version.startswith("3."):
        raise importlib.metadata.PackageNotFoundError(REQUIREMENTS[0])
    return [str(nanobind.locate_file("nanobind")), str(ffi.locate_file("tvm_ffi/include"))]


def main(directory: str, mode: str) -> None:
    include = Path(sysconfig.get_path("include"))
    if sys.hexversion < 0x030A0000 or not (include / "Python.h").is_file():
        sys.exit(f"{sys.executable} must be 3.10 or later, with its headers (python3-dev)")
    sys.path.insert(0, directory)
    try:
        found = find()
    except importlib.metadata.PackageNotFoundError:
        if mode != "fetch":
            sys.exit(f"install {' and '.join(REQUIREMENTS)}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        if subprocess.run([*pip, directory, *REQUIREMENTS], stdout=sys.stderr).returncode != 0:
            sys.exit(f"pip could not fetch {' and '.join(REQUIREMENTS)}")
        importlib.invalidate_caches()
        found = find()
    print(sysconfig.get_config_var("EXT_SUFFIX").lstrip("."), include, *found, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
