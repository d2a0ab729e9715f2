# SPDX-License-Identifier: LGPL-2.1-or-later
"""A package and a plugin of different releases in one process.

CUDAIPC_LATER is a directory in which a wheel with a later version number is installed.
"""

import os
import re
import sys
import unittest
from pathlib import Path

import embedded
from support import (
    BUILD,
    PACKAGE_PATH,
    AppTest,
    cudaipc,
    main,
    needs_elements,
    only_on,
    publish_grey,
)

from harness import OLD, env_for  # isort: skip

LATER = Path(os.environ.get("CUDAIPC_LATER", "/nonexistent"))
needs_later = unittest.skipUnless(LATER.is_dir(), "no package in CUDAIPC_LATER")
needs_released = unittest.skipUnless(OLD.is_dir(), "no release in CUDAIPC_RELEASED")

# Both receive one frame, and the plugin then lets go of its pool while the package has the frame.
SHARE = """
    {first}
    from embedded import NULL, Pipeline, loads_plugin
    if not loads_plugin():
        sys.exit("no plugin")
    pipeline = Pipeline(f"cudapoolsrc address={{address}} lossless=true connection-timeout=60 ! "
                        "appsink name=app sync=false")
    import cudaipc
    frame = cudaipc.Consumer(address, connection_timeout=60).receive()
    pipeline.pull()
    pipeline.set_state(NULL)
    time.sleep(0.3)
    print(cudaipc.__version__, frame.tobytes()[0])
"""
ORDERS = "import cudaipc", ""


@needs_elements("appsink")
class OneProcess(AppTest):
    def mix(self, package, plugin, first):
        env = env_for(plugin)
        gstreamer = embedded.environment()["LD_LIBRARY_PATH"].split(":")[-1]
        env["LD_LIBRARY_PATH"] += f":{gstreamer}"
        env["PYTHONPATH"] = f"{package}:{Path(__file__).parent}"
        return self.python(SHARE.format(first=first), imports="sys, time", env=env)

    def version_that_works(self, package, plugin, first):
        with self.producer() as producer:
            child = self.mix(package, plugin, first)
            self.assertTrue(producer.wait_for_consumers(2, 60))
            publish_grey(producer, 9)
            version, pixel = self.output_of(child).split()
        self.assertEqual(pixel, "9")
        return version

    @needs_later
    def test_a_later_package_shares_frames_with_this_plugin_whichever_loads_first(self):
        for first in ORDERS:
            self.assertNotEqual(self.version_that_works(LATER, BUILD, first), cudaipc.__version__)

    @needs_released
    def test_the_package_of_1_0_works_if_this_plugin_loads_first(self):
        self.version_that_works(OLD / "lib/python", BUILD, "")

    @needs_released
    def test_any_other_mix_with_1_0_fails_before_a_frame_and_names_the_release(self):
        for package, plugin, first, reason in (
            (OLD / "lib/python", BUILD, "import cudaipc", "CUDAIPC_1.1_OR_LATER' not found"),
            (PACKAGE_PATH, OLD, "import cudaipc", "CUDAIPC_PRIVATE_1.0.0' not found"),
            (PACKAGE_PATH, OLD, "", "ImportError: this process has already loaded release 1.0"),
        ):
            with self.subTest(reason):
                child = self.mix(package, plugin, first)
                self.assertIn(reason, self.output_of(child, 1, "err"))


@only_on("host")
class Wheel(AppTest):
    @needs_later
    def test_it_is_a_manylinux_wheel(self):
        (description,) = LATER.glob("cudaipc-*.dist-info/WHEEL")
        tags = re.findall(r"Tag: .*-(.*)", description.read_text())
        self.assertEqual({tag.startswith("manylinux") for tag in tags}, {True})

    def test_python_m_cudaipc_is_the_command(self):
        self.producer()
        for package in filter(Path.is_dir, (PACKAGE_PATH, LATER)):
            env = {"PYTHONPATH": str(package), "LD_LIBRARY_PATH": "", "PATH": ""}
            for arguments, status, stream, expected in (
                (["stat", self.address], 0, "out", self.address),
                (["stat", self.address + "-absent"], 1, "out", "-absent"),
                (["frobnicate"], 2, "err", "unknown command"),
            ):
                command = self.spawn(sys.executable, "-m", "cudaipc", *arguments, env=env)
                self.assertIn(expected, self.output_of(command, status, stream))


if __name__ == "__main__":
    main()
