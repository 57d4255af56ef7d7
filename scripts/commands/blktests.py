# SPDX-License-Identifier: GPL-2.0
"""Runs blktests in a guest, over one RDMA device that talks to itself."""

import argparse
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from rig import CommandTimeout, Driver, Guest, KernelError, RigError, build, paths, topology
from rig.boot.wire import write_all

#: Seconds after which a test counts as hung.
PATIENCE = 600
#: On the guest's own disk, because the tests keep their disk images there.
RESULTS = "/tmp/results"

SETTINGS = {"NVMET_TRTYPES": "rdma", "USE_RXE": "1", "NVME_IMG_SIZE": "32M", "TIMEOUT": "20"}
#: XFS does not fit in less.
SETTINGS_OF = {"nvme/012": {"NVME_IMG_SIZE": "350M"}}


def find_tests(checkout: Path, name: str) -> list[str]:
    """The test of that name, or those of the group."""
    top = checkout / "tests"
    files = [top / name] if (top / name).is_file() else (top / name).glob("[0-9][0-9][0-9]")
    if tests := sorted(str(file.relative_to(top)) for file in files):
        return tests
    raise RigError(f"{checkout} has no test or group named {name}")


def prepare(guest: Guest, tests: list[str], packets: bool) -> None:
    """Provides a netdev. blktests loads the driver and adds the link itself."""
    guest.unload()
    guest.script(f"""
        modprobe loop
        modprobe dummy numdummies=1
        ip link set dummy0 mtu {topology.MTU} up
        ip address add 192.0.2.1/24 dev dummy0
    """)
    if packets:
        guest.run("echo options rdma_rxe loopback_packets=1 >/etc/modprobe.d/rdma_rxe.conf")
    if any(test.startswith("srp/") for test in tests):
        # They find their disks in /dev/disk.
        guest.run("/usr/lib/systemd/systemd-udevd --daemon >/dev/null 2>&1")


def run_test(guest: Guest, checkout: Path, test: str, logs: Path) -> dict[str, str]:
    """Runs a test, and gives the outcome of each of its variants."""

    def show(data: bytes) -> None:
        write_all(sys.stdout.fileno(), data)

    guest.run(["rm", "-rf", RESULTS])
    settings = SETTINGS | SETTINGS_OF.get(test, {})
    command = ["./check", "--output", RESULTS, test]
    check = guest.start(command, cwd=checkout, env=settings, sinks=(show, show))
    check.close_input()
    status = check.wait(PATIENCE, check=False).status
    guest.run(["cp", "-rT", RESULTS, logs])

    outcomes = {}
    for file in sorted(logs.glob(f"*/{test}")):
        record = dict(line.split("\t", 1) for line in file.read_text().splitlines() if "\t" in line)
        variant = file.relative_to(logs).parts[0].removeprefix("nodev").removeprefix("_tr_rdma")
        outcomes[test + variant] = record["status"]
    # There is no record of a test that needs a device, or whose whole group cannot run.
    return outcomes or {test: "fail" if status else "not run"}


def run_tests(options: argparse.Namespace, tests: list[str], logs: Path) -> dict[str, str]:
    """Runs the tests, in a new guest after each that hangs or upsets the kernel."""
    outcomes: dict[str, str] = {}
    waiting = list(tests)
    while waiting:
        with Guest(options.driver, folders=[options.checkout]) as guest:
            prepare(guest, waiting, options.packets)
            try:
                while waiting:
                    test = waiting.pop(0)
                    outcomes |= run_test(guest, options.checkout, test, logs)
            except (KernelError, CommandTimeout) as error:
                print(f"{test} [failed]\n{error.report()}", flush=True)
                outcomes[test] = "fail"
    return outcomes


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="make blktests BLKTESTS=DIR ARGS=", description=__doc__)
    parser.add_argument("checkout", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "names", nargs="*", default=["nvme"], help="groups or tests, such as srp or nvme/010 (nvme)"
    )
    parser.add_argument(
        "--driver", type=Driver, choices=[Driver.OURS, Driver.C], default=Driver.OURS
    )
    parser.add_argument("--packets", action="store_true", help="set our loopback_packets")
    options = parser.parse_intermixed_args()
    if options.packets and options.driver is Driver.C:
        parser.error("the C driver has no loopback_packets, and always builds packets")
    tests = [test for name in options.names for test in find_tests(options.checkout, name)]

    if options.driver is Driver.OURS:
        build.modules()
    logs = paths.OUT / "blktests" / options.driver
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)

    named = defaultdict[str, list[str]](list)
    for test, outcome in run_tests(options, tests, logs).items():
        named[outcome].append(test)
    passed, failed, skipped = named["pass"], named["fail"], named["not run"]
    print(f"\nThe logs are in {logs}.")
    if failed:
        print("Failed:", *failed)
    print(f"{len(passed)} passed, {len(failed)} failed, {len(skipped)} not run")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RigError as error:
        sys.exit(error.report())
