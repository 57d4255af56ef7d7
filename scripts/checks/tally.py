# SPDX-License-Identifier: GPL-2.0
"""Counts what passed and what failed."""

import subprocess
from pathlib import Path

from rig import paths

#: For the checks' own builds, caches and reports.
FOLDER = paths.OUT / "checks"


class Tally:
    """The outcome so far. There is no third kind: a test that did not run has failed."""

    def __init__(self) -> None:
        self.passed = 0
        self.failures: list[str] = []

    def record(self, name: str, passed: bool) -> None:
        """Counts one test."""
        if passed:
            self.passed += 1
        else:
            self.failures.append(name)

    def check(self, name: str, *command: str | Path, cwd: Path = paths.PROJECT) -> None:
        """Runs a command as one test."""
        status = subprocess.run(command, cwd=cwd, check=False).returncode
        print(f"{'FAILED' if status else 'ok'}: {name}")
        self.record(name, status == 0)

    def record_run(self, name: str, tests: list[tuple[str, bool]], status: int) -> None:
        """Counts a runner's tests, and the runner if it ran none or failed beside them."""
        for test, passed in tests:
            self.record(f"{name}: {test}", passed)
        if not tests:
            self.record(f"{name}: no test ran", False)
        elif status and all(passed for _, passed in tests):
            self.record(f"{name}: exit status {status}", False)

    def conclude(self) -> int:
        """Prints the outcome, and returns the exit status."""
        for failure in self.failures:
            print(f"FAILED: {failure}")
        print(f"{self.passed} passed, {len(self.failures)} failed")
        return 1 if self.failures else 0


def run_and_keep(*command: str | Path, cwd: Path = paths.PROJECT) -> tuple[int, str]:
    """Runs a command, and both shows and returns its standard output."""
    lines = []
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, errors="replace") as process:
        assert process.stdout
        for line in process.stdout:
            print(line, end="")
            lines.append(line)
    return process.returncode, "".join(lines)
