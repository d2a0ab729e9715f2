# SPDX-License-Identifier: LGPL-2.1-or-later
"""The package, the plugin and other libraries in one process, loaded in any order."""

import itertools
import shutil
import subprocess
import sys
import sysconfig

import embedded
import harness
from support import BUILD, AppTest, cudaipc, publish_grey, wait_until

LIBRARY = BUILD / "lib/libcudaipc.so.2"

LOADS = {
    "Gst": "import gi; gi.require_version('Gst', '1.0')\n"
    "from gi.repository import Gst; Gst.init([])",
    "cudaipc": "import cudaipc",
    "C++": "ctypes.CDLL('libstdc++.so.6', os.RTLD_NOW)",  # As any C++ module does, such as cv2.
}

# Each of these throws in the plugin, the library or the extension, past destructors.
FAIL = """
def outcome_of(description):
    pipeline = Gst.parse_launch(description)
    pipeline.set_state(Gst.State.PLAYING)
    wanted = Gst.MessageType.EOS | Gst.MessageType.ERROR
    message = pipeline.get_bus().timed_pop_filtered(60 * Gst.SECOND, wanted)
    pipeline.set_state(Gst.State.NULL)
    return message.parse_error()[0].message if message.type == Gst.MessageType.ERROR else "EOS"

print(outcome_of(f"videotestsrc num-buffers=3 ! cudapoolsink address={address} min-clients=0"))
print(outcome_of(f"videotestsrc ! cudapoolsink address={address}/absent/link"))
print(outcome_of(f"cudapoolsrc address={address} connection-timeout=1 ! fakesink"))
import cudaipc
for call in (lambda: cudaipc.Consumer(address, connection_timeout=0.1).receive(60),
             lambda: cudaipc.Producer(address, backend="nonsense")):
    try:
        call()
    except (cudaipc.Error, ValueError) as error:
        print(type(error).__name__)
"""


class OneLibrary(AppTest):
    def loading_of(self, name, release=cudaipc.__version__):
        """Code that loads a copy of the library, which passes for another."""
        contents = LIBRARY.read_bytes().replace(LIBRARY.name.encode(), name.encode())
        copy = self.directory / name
        copy.write_bytes(contents.replace(cudaipc.__version__.encode(), release.encode()))
        return f"ctypes.CDLL({str(copy)!r})"

    def test_neither_loads_with_the_library_of_another_release(self):
        other = "9" + cudaipc.__version__[1:]
        load = self.loading_of(LIBRARY.name, other)
        code = f"{load}; assert not embedded.loads_plugin(); import cudaipc"
        said = self.output_of(
            self.python(code, "ctypes, embedded", embedded.environment()), 1, "err"
        )
        self.assertIn("INSTALL_PLUGIN_AND_PYTHON_PACKAGE_FROM_ONE_RELEASE' not found", said)
        self.assertRegex(
            said,
            f"ImportError: this process has already loaded cudaipc {other}, .* another release",
        )

    def test_nothing_is_imported_beside_a_library_of_another_soname(self):
        load = self.loading_of("libcudaipc.so.1")
        producer = self.producer(keep_last=True)
        publish_grey(producer, 1)
        for steps in f"{load}; c = Consumer(address)", f"c = Consumer(address); {load}":
            code = f"from cudaipc import Consumer; {steps}; c.receive(60)"
            said = self.output_of(self.python(code, "ctypes"), 1, "err")
            self.assertRegex(said, r"two releases of cudaipc, .*so\.2' and .*so\.1'; install")


class PyGObject(AppTest):
    def setUp(self):
        super().setUp()
        if shutil.which("gst-launch-1.0") != "/usr/bin/gst-launch-1.0":
            self.skipTest("the system's PyGObject needs the system's GStreamer")
        suffix = sysconfig.get_config_var("EXT_SUFFIX")
        probe = f"import gi, sysconfig; assert sysconfig.get_config_var('EXT_SUFFIX') == {suffix!r}"
        for self.interpreter in sys.executable, "/usr/bin/python3":
            if subprocess.run([self.interpreter, "-c", probe], capture_output=True).returncode == 0:
                return
        self.skipTest("no PyGObject for this version of Python")

    def run_after(self, order, code, at=""):
        lines = ["import ctypes, os", f"address = {self.address + at!r}"]
        script = "\n".join([*lines, *(LOADS[name] for name in order), code])
        return self.spawn(self.interpreter, "-c", script)

    def test_errors_are_errors_and_no_crashes_in_any_order_of_loading(self):
        orders = [
            order
            for count in (1, 2, 3)
            for order in itertools.permutations(LOADS, count)
            if "Gst" in order
        ]
        children = [self.run_after(order, FAIL, str(n)) for n, order in enumerate(orders)]
        for order, child in zip(orders, children, strict=True):
            with self.subTest(order):
                self.assertRegex(
                    self.output_of(child),
                    r"^EOS\n.*absent.*\nno producer at .*\nNoProducerError\nValueError\n$",
                )

    def test_a_source_outlives_a_killed_producer(self):
        code = """
pipeline = Gst.parse_launch(f"cudapoolsrc address={address} connection-timeout=2 ! fakesink")
pipeline.set_state(Gst.State.PLAYING)
message = pipeline.get_bus().timed_pop_filtered(60 * Gst.SECOND, Gst.MessageType.ERROR)
print(message.parse_error()[0])
pipeline.set_state(Gst.State.NULL)
"""
        producer = self.start(f"stampsrc fps=50 ! {harness.stamp_caps()} ! {self.sink()}")
        producer.expect("started")
        child = self.run_after(("C++", "Gst"), code)
        wait_until(lambda: any(c["frames"] for c in cudaipc.stat(self.address)["consumers"]))
        producer.kill()
        self.assertIn("The last one was lost", self.output_of(child))
