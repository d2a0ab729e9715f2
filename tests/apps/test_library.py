# SPDX-License-Identifier: LGPL-2.1-or-later
"""libcudaipc as a C programmer gets it."""

import re

from support import (
    BACKEND,
    BUILD,
    ROOT,
    AppTest,
    main,
    needs_program,
    only_on,
)

LIBRARY = BUILD / "lib/libcudaipc.so.1"


class Library(AppTest):
    def test_the_c_api_keeps_its_promises(self):
        output = self.output_of(self.spawn(BUILD / "tests/apps/test-api", self.address, BACKEND))
        written = (ROOT / "tests/apps/test_api.c").read_text().count("  RUN(")
        self.assertEqual(output.count("passed "), written)

    @only_on("host")
    @needs_program("objdump")
    def test_it_exports_its_header_and_otherwise_only_the_import_table(self):
        header = (ROOT / "lib/include/cudaipc.h").read_text()
        declared = set(re.findall(r"^\w.* (cudaipc_\w+)\(", header, re.MULTILINE))
        lines = self.output_of(self.spawn("objdump", "-T", LIBRARY)).splitlines()
        defined = [line.split()[-2:] for line in lines if re.search(r" \.[a-z.]+\t", line)]
        table = ("CUDAIPC_1.1_OR_LATER", "cudaipc_get_import_table")
        self.assertEqual(set(map(tuple, defined)), {table, *(("CUDAIPC_1", n) for n in declared)})

    @only_on("host")
    @needs_program("objdump")
    def test_it_has_a_soname_and_needs_neither_gstreamer_nor_cuda_to_load(self):
        headers = self.output_of(self.spawn("objdump", "-p", LIBRARY))
        self.assertRegex(headers, r"SONAME +libcudaipc\.so\.1\n")
        self.assertNotRegex(headers, r"NEEDED +lib(gst|glib|cuda)")


if __name__ == "__main__":
    main()
