# SPDX-License-Identifier: GPL-2.0
"""The test suites."""

import os
import re
import subprocess
from collections.abc import Sequence
from xml.etree import ElementTree

from rig import Cm, Guest, build, kernels, paths, sdp

from .tally import FOLDER, Tally, run_and_keep

_KUNIT = "/sys/kernel/debug/kunit"
#: pytest's exit status.
_NO_TESTS = 5


def gates(tally: Tally) -> None:
    """Sees that the module cannot panic, and that the build's checks catch planted faults."""
    build.modules()
    tally.check("the module imports no panic", "scripts/check-symbols", paths.MODULE)
    tally.check("ib_cm.ko imports no panic", "scripts/check-symbols", Cm.OURS.file)
    tally.check("ib_sdp.ko imports no panic", "scripts/check-symbols", sdp.MODULE)
    modules = [file.with_suffix(".ko") for file in sorted(paths.MODULES.glob("*.checked"))]
    tally.check("no module takes too much stack", "scripts/check-stack", *modules)
    status, output = run_and_keep("scripts/test-build-checks", paths.KERNEL)
    claims = re.findall(r"^ok: (.*)", output, re.MULTILINE)
    tally.record_run("test-build-checks", [(claim, True) for claim in claims], status)


def host(tally: Tally) -> None:
    """Runs the protocol crates' tests."""
    command = ("cargo", "test", "--locked", "--workspace", "--no-fail-fast")
    status, output = run_and_keep(*command, cwd=paths.PROJECT / "rust")
    tests = re.findall(r"^test (.+) \.\.\. (\w+)", output, re.MULTILINE)
    tally.record_run("cargo test", [(name, outcome == "ok") for name, outcome in tests], status)


def kunit(tally: Tally) -> None:
    """Loads the KUnit module in a guest. Suites can vanish silently, so counts the tests."""
    build.modules()
    with Guest(None, folders=[paths.MODULE.parent], kernel_options=kernels.KUNIT) as guest:
        kunit_in(tally, guest)


def kunit_in(tally: Tally, guest: Guest) -> None:
    """The same in a guest whose kernel has KUnit enabled."""
    module = paths.MODULE.with_name("rdma_rxe_kunit.ko")
    built_in = set(guest.run(["ls", _KUNIT]).stdout.split())
    if needed := guest.run(["modinfo", "-F", "depends", module]).stdout.strip():
        guest.run(["modprobe", "-a", *needed.split(",")])
    guest.run(["insmod", module], timeout=600)
    ours = sorted(set(guest.run(["ls", _KUNIT]).stdout.split()) - built_in)
    report = "\n".join(guest.read(f"{_KUNIT}/{suite}/results") for suite in ours)
    print(report)
    guest.run(["rmmod", module.stem])
    record_kunit(tally, report)


def record_kunit(tally: Tally, report: str) -> None:
    """Counts the tests in KUnit's report, which must be all that were written."""
    # A suite's line starts in the first column, and its tests' lines are indented.
    lines = re.findall(r"^ +(ok|not ok) \d+ (.*)", report, re.MULTILINE)
    tests = [(name, outcome == "ok" and "# SKIP" not in name) for outcome, name in lines]
    tally.record_run("KUnit", tests, status=0)

    sources = (file.read_text() for file in (paths.PROJECT / "kunit").rglob("*.rs"))
    written = sum(len(re.findall(r"^\s*#\[test\]", text, re.MULTILINE)) for text in sources)
    tally.record(f"KUnit: ran {len(tests)} of {written} tests", len(tests) == written)


def guests(
    tally: Tally,
    pytest_options: Sequence[str],
    kernel: kernels.Kernel = kernels.CHOSEN,
    shares: Sequence[str] = ("",),
) -> None:
    """Runs the guest tests, with a pytest for each of the marker expressions at the same time."""
    env = os.environ | {"RXE_KERNEL": kernel.name}
    if kernel is not kernels.CHOSEN:
        env.pop("RXE_MODULE", None)
    folder = paths.PROJECT / "scripts/tests"
    runs = []
    for index, markers in enumerate(shares):
        report, log = (FOLDER / f"guests{index or ''}.{kind}" for kind in ("xml", "log"))
        report.unlink(missing_ok=True)
        command = ["python3", "-m", "pytest", "-p", "no:cacheprovider", "-ra", "--durations=10"]
        command += [f"--junitxml={report}", "-m", markers, *pytest_options]
        # Only the first is shown as it goes.
        with log.open("w") as later:
            pytest = subprocess.Popen(command, cwd=folder, env=env, stdout=later if index else None)
        runs.append((pytest, report, log))

    status, tests = 0, []
    for pytest, report, log in runs:
        # The options may leave one share empty, but not all.
        status |= pytest.wait() not in (0, _NO_TESTS)
        print(log.read_text(), end="")
        tests += [
            (
                f"{case.get('classname')}.{case.get('name')}",
                not any(child.tag in ("failure", "error", "skipped") for child in case),
            )
            for case in (ElementTree.parse(report).iter("testcase") if report.exists() else ())
        ]
    tally.record_run("pytest", tests, status)


def stress(tally: Tally, options: Sequence[str], kernel: kernels.Kernel) -> None:
    """Runs the tests that are marked for the soak, those of the main guest beside the others."""
    shares = [f"(soak or debug_only) and {share}" for share in ("not apart", "apart")]
    guests(tally, options, kernel, shares)


def debug(tally: Tally, options: Sequence[str]) -> None:
    """Runs the core set on the debug kernel."""
    listed = (paths.PROJECT / "scripts/tests/debug-core.txt").read_text().splitlines()
    core = [line for line in listed if line and not line.startswith("#")]
    stress(tally, [*core, *options], kernels.DEBUG)
