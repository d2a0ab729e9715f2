# SPDX-License-Identifier: LGPL-2.1-or-later
"""Adds up TAP files and JUnit logs, names the failures, and fails if there is one."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# An outcome, the test's name, and whether it stands for tests that are counted by themselves.
Result = tuple[str, str, bool]


def junit_results(path: Path) -> Iterator[Result]:
    for case in ElementTree.parse(path).iter("testcase"):
        tags = {child.tag for child in case}
        passed = "skipped" if "skipped" in tags else "passed"
        name = case.get("name", "")
        yield "failed" if tags & {"failure", "error"} else passed, name, "+pytest / " in name


def tap_results(path: Path) -> Iterator[Result]:
    for line in path.read_text().splitlines():
        if line.startswith("not ok"):
            yield "failed", line, False
        elif line.startswith("ok"):
            is_skip = re.search(r"#\s*skip", line, re.IGNORECASE)
            yield "skipped" if is_skip else "passed", line, path.stem == "stages"


def reasons(path: Path) -> Iterator[str]:
    """The comments, errors and sanitizer summaries of what has failed, for a log that gets cut."""
    for suite in ElementTree.parse(path).iter("testsuite"):
        if suite.find("testcase/failure") is not None or suite.find("testcase/error") is not None:
            lines = "\n".join(suite.itertext()).splitlines()
            yield from [line for line in lines if line.startswith(("# ", "E ", "SUMMARY: "))][-20:]


def main() -> int:
    counts: Counter[str] = Counter()
    for path in map(Path, sys.argv[1:]):
        is_junit = path.suffix == ".xml"
        for outcome, name, is_group in junit_results(path) if is_junit else tap_results(path):
            if outcome == "failed":
                print(f"FAILED in {path.name}: {name}")
            counts[outcome] += outcome == "failed" or not is_group
        for reason in reasons(path) if is_junit else ():
            print(f"  {reason[:300]}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
