# SPDX-License-Identifier: LGPL-2.1-or-later
"""libcudaipc as a C programmer gets it."""

import re

from support import (
    BACKEND,
    BUILD,
    COMMAND,
    ROOT,
    AppTest,
    cudaipc,
    needs_program,
    only_on,
)

LIBRARY = BUILD / "lib/libcudaipc.so.2"


class Library(AppTest):
    def test_the_c_api_keeps_its_promises(self):
        output = self.output_of(self.spawn(BUILD / "tests/apps/test-api", self.address, BACKEND))
        written = (ROOT / "tests/apps/test_api.c").read_text().count("  RUN(")
        self.assertEqual(output.count("passed "), written)

    @only_on("host")
    @needs_program("objdump")
    def test_it_exports_its_header_and_otherwise_only_what_is_tied_to_its_release(self):
        header = (ROOT / "lib/include/cudaipc.h").read_text()
        declared = set(re.findall(r"^\w.* (cudaipc_\w+)\(", header, re.MULTILINE))
        lines = self.output_of(self.spawn("objdump", "-T", LIBRARY)).splitlines()
        defined = [line.split()[-2:] for line in lines if re.search(r" \.[a-z.]+\t", line)]
        public = {name for version, name in defined if version == "CUDAIPC_2"}
        self.assertEqual(public, declared)
        (private,) = {version for version, _ in defined} - {"CUDAIPC_2"}
        self.assertIn(cudaipc.__version__, private)

    @only_on("host")
    @needs_program("objdump")
    def test_the_plugin_the_command_and_the_package_have_no_copy_of_it(self):
        (extension,) = (BUILD / "lib/python/cudaipc").glob("_native*.so")
        marker = b"upgrade the producer and its consumers together"
        self.assertIn(marker, LIBRARY.read_bytes())
        for user in BUILD / "gst/libgstcudaipc.so", COMMAND, extension:
            headers = self.output_of(self.spawn("objdump", "-p", user))
            self.assertEqual(re.findall(r"NEEDED +(libcudaipc.*)", headers), [LIBRARY.name])
            self.assertNotIn(marker, user.read_bytes())

    @only_on("host")
    @needs_program("objdump")
    def test_it_has_a_soname_and_needs_neither_gstreamer_nor_cuda_to_load(self):
        headers = self.output_of(self.spawn("objdump", "-p", LIBRARY))
        self.assertRegex(headers, r"SONAME +libcudaipc\.so\.2\n")
        self.assertNotRegex(headers, r"NEEDED +lib(gst|glib|cuda)")
