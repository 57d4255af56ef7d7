# SPDX-License-Identifier: GPL-2.0
"""Runs rdma-core's tests inside a guest, and prints a line of JSON for each.

Usage: run.py SUITE --dev DEVICE --gid INDEX [TEST]...

The suite is imported once. Every test gets a process of its own, which exits
without running pyverbs' destructors, because they crash.
"""

import functools
import gc
import importlib
import json
import os
import signal
import sys
import time
import types
import unittest
from collections.abc import Iterator
from pathlib import Path

VENDORS = ("test_cuda", "test_efa", "test_mlx5")
SECONDS_FOR_A_TEST = 60 * int(os.environ["RXE_PATIENCE"])

#: These listen on one fixed port, so two of them cannot run at once.
EXCLUSIVE = "test_rdmacm."


def load(suite: Path) -> Iterator[unittest.TestCase]:
    """The generic tests. The options that the suite knows are taken out of ``sys.argv``."""
    sys.path.insert(0, str(suite))
    importlib.import_module("args_parser").parser.parse_args()
    # The package's own __init__ would import the vendors' tests too, which takes long.
    sys.modules["tests"] = types.ModuleType("tests")
    sys.modules["tests"].__path__ = [str(suite)]
    for file in sorted(suite.glob("test_*.pyc")):
        if not file.name.startswith(VENDORS):
            module = importlib.import_module(f"tests.{file.stem}")
            for group in unittest.defaultTestLoader.loadTestsFromModule(module):
                yield from group


def remember_the_netdev(device: str) -> None:
    """Saves each test from starting ``rdma`` and ``ip``, which takes longer than most tests."""
    case = sys.modules["tests.base"].RDMATestCase
    case.get_net_name = staticmethod(functools.cache(case.get_net_name))
    case.get_ip_mac_address = staticmethod(functools.cache(case.get_ip_mac_address))
    case.get_ip_mac_address(case.get_net_name(device, 1))


def report(name: str, outcome: str, detail: str, seconds: float) -> None:
    line = {"name": name, "outcome": outcome, "detail": detail[-2000:], "seconds": seconds}
    os.write(RESULTS, f"{json.dumps(line)}\n".encode())


def run_one(name: str, test: unittest.TestCase) -> None:
    signal.alarm(SECONDS_FOR_A_TEST)
    start, result = time.monotonic(), unittest.TestResult()
    test.run(result)
    if faults := result.errors + result.failures:
        outcome, detail = "fail", faults[0][1]
    elif result.skipped:
        outcome, detail = "skip", result.skipped[0][1]
    else:
        outcome, detail = "pass", ""
    report(name, outcome, detail, round(time.monotonic() - start, 2))


def run_all(tests: dict[str, unittest.TestCase]) -> None:
    """Keeps as many tests running as there are CPUs."""
    waiting = sorted(tests, key=lambda name: not name.startswith(EXCLUSIVE))
    running: dict[int, str] = {}
    while waiting or running:
        port_is_taken = any(name.startswith(EXCLUSIVE) for name in running.values())
        ready = [name for name in waiting if not (port_is_taken and name.startswith(EXCLUSIVE))]
        if ready and len(running) < os.process_cpu_count():
            name = ready[0]
            waiting.remove(name)
            if not (child := os.fork()):
                run_one(name, tests[name])
                os._exit(0)
            running[child] = name
            continue
        child, status = os.wait()
        name = running.pop(child)
        if status:
            report(name, "fail", f"ended with status {os.waitstatus_to_exitcode(status)}", 0)


if __name__ == "__main__":
    # What the tests print goes to standard error.
    RESULTS = os.dup(1)
    os.dup2(2, 1)
    found = {test.id().removeprefix("tests."): test for test in load(Path(sys.argv.pop(1)))}
    remember_the_netdev(sys.modules["args_parser"].parser.args["dev"])
    # Keeps the children's collectors from copying every page of the parent.
    gc.freeze()
    run_all({name: found[name] for name in sys.argv[1:] or found})
