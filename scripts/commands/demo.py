# SPDX-License-Identifier: GPL-2.0
"""Boots a guest, loads the driver, and shows rping and perftest running on it."""

import argparse
import sys

from bench import perftest
from rig import Driver, Guest, Link, RigError, build, emulated, topology

RPING_PORT = 7174


def show(prompt: str, command: str, output: str) -> None:
    """Prints a command and its output, as a terminal would have."""
    print(f"\n{prompt}# {command}\n{output.rstrip()}", flush=True)


def show_driver(guest: Guest, link: Link, driver: Driver) -> None:
    """Shows what is loaded."""
    for command in (
        "uname -srv",
        f"modinfo {driver.module} | grep -E '^(name|version|description|depends):'",
        f"ibv_devinfo -d {link.server.device}",
    ):
        show("guest", command, guest.run(command).stdout)


def show_traffic(link: Link) -> None:
    """Runs the programs between the two namespaces."""
    rping = f"-a {link.server.ipv4} -p {RPING_PORT} -C 3 -V"
    client = f"rping -c {rping} -v"
    _, result = link.run_both(f"rping -s {rping}", client, port=RPING_PORT, rdma_cm=True)
    show("client", client, result.stdout)

    for command in ("ib_write_bw -s 65536 -D 2", "ib_send_lat -s 64"):
        report = perftest.run(link, command)
        table = report[report.index(" #bytes") :].splitlines()[:2]
        show("client", f"{command} -d {link.client.device} {link.server.ipv4}", "\n".join(table))


def main() -> None:
    """Runs the demonstration."""
    parser = argparse.ArgumentParser(prog="make demo ARGS=", description=__doc__)
    parser.add_argument("--driver", type=Driver, choices=Driver.available(), default=Driver.OURS)
    driver = parser.parse_args().driver

    if driver is Driver.OURS:
        build.modules()
    print(f"Booting a guest {'under emulation' if emulated() else 'with KVM'}.", flush=True)
    with Guest(driver) as guest:
        with topology.veth(guest) as link:
            print(f"{link.server.device} and {link.client.device} are in two network namespaces.")
            show_driver(guest, link, driver)
            show_traffic(link)
        guest.unload()

    print("\nThe links were deleted and the module unloaded, with no warning from the kernel.")
    if emulated():
        print("The figures come from an emulated CPU; a real one is many times faster.")
    print("Next: scripts/vm for a shell in such a guest, make bench for a comparison.")


if __name__ == "__main__":
    try:
        main()
    except RigError as error:
        sys.exit(error.report())
