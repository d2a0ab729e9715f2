# SPDX-License-Identifier: LGPL-2.1-or-later
"""Adds up TAP files and Meson's JUnit logs, names the failures, and fails if there is one."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def outcomes(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix == ".xml":
        for case in ElementTree.parse(path).iter("testcase"):
            tags = {child.tag for child in case}
            passed = "skipped" if "skipped" in tags else "passed"
            yield "failed" if tags & {"failure", "error"} else passed, case.get("name", "")
        return
    for line in path.read_text().splitlines():
        if line.startswith("not ok"):
            yield "failed", line
        # A stage that passes is no test of its own; its tests are counted.
        elif line.startswith("ok") and path.stem != "stages":
            yield "passed", line


def reasons(path: Path) -> Iterator[str]:
    """The comments and sanitizer summaries of the suites that failed, for a log that gets cut."""
    if path.suffix != ".xml":
        return
    for suite in ElementTree.parse(path).iter("testsuite"):
        if suite.find("testcase/failure") is not None or suite.find("testcase/error") is not None:
            lines = "\n".join(suite.itertext()).splitlines()
            yield from [line for line in lines if line.startswith(("# ", "SUMMARY: "))][-20:]


def main() -> int:
    counts: Counter[str] = Counter()
    for path in map(Path, sys.argv[1:]):
        for outcome, name in outcomes(path):
            counts[outcome] += 1
            if outcome == "failed":
                print(f"FAILED in {path}: {name}")
        for reason in reasons(path):
            print(f"  {reason[:300]}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
