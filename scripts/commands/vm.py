# SPDX-License-Identifier: GPL-2.0
"""A shell or one command in a guest. scripts/vm checks and describes the options."""

import argparse
import contextlib
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from pathlib import Path

from rig import Cm, Driver, Guest, KernelError, Link, Process, RigError, build, paths, topology
from rig.boot.wire import write_all

#: As with env(1) and timeout(1): the failure is ours, not the command's.
OUR_FAILURE = 125
STDIN, STDOUT, STDERR = range(3)


def terminal_size() -> tuple[int, int]:
    """The rows and columns of the user's terminal."""
    return termios.tcgetwinsize(STDIN)


@contextlib.contextmanager
def raw_terminal(process: Process) -> Iterator[None]:
    """Leaves echo, line editing and control keys to the guest's terminal."""
    saved = tty.setraw(STDIN, termios.TCSANOW)
    signal.signal(signal.SIGWINCH, lambda *_: process.resize(terminal_size()))
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, saved)


def pass_input(process: Process) -> None:
    """Copies our standard input to the process."""
    with contextlib.suppress(OSError):
        while process.status is None and (data := os.read(STDIN, 1 << 16)):
            process.feed(data)
    process.close_input()


def run(guest: Guest, command: list[str], cwd: Path, interactive: bool) -> int:
    """Runs the command on our standard streams, and returns its status."""

    def write(fd: int, data: bytes) -> None:
        try:
            write_all(fd, data)
        except OSError:
            process.signal(signal.SIGPIPE)

    process: Process = guest.start(
        command,
        cwd=cwd,
        env={"TERM": os.environ.get("TERM", "dumb")},
        terminal=terminal_size() if interactive else False,
        sinks=(lambda data: write(STDOUT, data), lambda data: write(STDERR, data)),
    )
    threading.Thread(target=pass_input, args=(process,), daemon=True).start()
    if not interactive:
        return process.wait(None, check=False).status

    warned = False
    with raw_terminal(process):
        while True:
            try:
                status = process.wait(None, check=False).status
                return OUR_FAILURE if warned else status
            except KernelError as error:
                # A person may want to look around after a warning.
                if not guest.alive:
                    raise
                write(STDERR, f"\n{error}".replace("\n", "\r\n").encode())
                warned = True


def greet(link: Link) -> None:
    """Tells the user of a shell what is there."""
    for host in dict.fromkeys((link.server, link.client)):
        place = f"   (ip netns exec {host.namespace} ...)" if host.namespace else ""
        print(f"{host.device} on {host.netdev}: {host.ipv4}, {host.ipv6}{place}")
    print("Leaving the shell switches the guest off.", flush=True)


def first_folder(cwd: Path, shares: list[Path]) -> Path:
    """The user's folder if it is shared, or else the first that is."""
    visible = shares or [paths.PROJECT]
    return cwd if any(cwd.is_relative_to(folder) for folder in visible) else visible[0]


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--cwd", type=Path, required=True)
    parser.add_argument("--share", type=Path, action="append", default=[])
    parser.add_argument("--veth", action="store_true")
    parser.add_argument("--driver", type=Driver, default=Driver.OURS)
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--memory", type=int, default=2048)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    _separator, *command = options.command
    interactive = all(os.isatty(fd) for fd in (STDIN, STDOUT, STDERR))

    if options.driver is Driver.OURS or Cm.usual(options.driver) is not Cm.C:
        build.modules()
    with Guest(
        options.driver, cpus=options.cpus, memory=options.memory, folders=options.share
    ) as guest:
        # Not taken down afterwards, since the user may have changed anything.
        network = topology.veth(guest) if options.veth else topology.single(guest)
        link = network.__enter__()
        if interactive and not command:
            greet(link)
        cwd = first_folder(options.cwd, options.share)
        return run(guest, command or ["bash"], cwd, interactive)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RigError as error:
        print(f"scripts/vm: {error}", file=sys.stderr)
        sys.exit(OUR_FAILURE)
