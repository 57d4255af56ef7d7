# SPDX-License-Identifier: GPL-2.0
"""Running commands, in a guest or in one of its network namespaces."""

import time
from collections.abc import Mapping
from pathlib import Path

from . import kernels, paths
from .errors import CommandError, CommandTimeout
from .process import TIMEOUT, Channel, Command, Process, Result, Sink, argv_of, stretched

_ENVIRONMENT = {
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "PATH": f"/usr/sbin:/usr/bin:{paths.PROGRAMS}",
    "RXE_PATIENCE": str(kernels.CHOSEN.patience),
    "USER": "root",
}


class Shell:
    """A place to run commands as root."""

    def __init__(self, channel: Channel, namespace: str | None = None) -> None:
        self.channel = channel
        #: The network namespace, or None for the first one.
        self.namespace = namespace

    def start(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | Path = "/root",
        terminal: bool | tuple[int, int] = False,
        sinks: tuple[Sink, Sink] | None = None,
    ) -> Process:
        """Starts a command in the background, with its standard input open.

        A `terminal` (True, or rows and columns) merges both outputs into standard
        output. `sinks` take the two outputs as they arrive, and then none is kept.
        """
        prefix = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        return Process(
            self.channel,
            prefix + argv_of(command),
            cwd=str(cwd),
            env={**_ENVIRONMENT, **(env or {})},
            terminal=(24, 200) if terminal is True else terminal or None,
            sinks=sinks,
        )

    def run(
        self,
        command: Command,
        *,
        timeout: float | None = TIMEOUT,
        check: bool = True,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        cwd: str | Path = "/root",
        terminal: bool = False,
    ) -> Result:
        """Runs a command to its end. See `start` and `Process.wait`."""
        process = self.start(command, env=env, cwd=cwd, terminal=terminal)
        if stdin:
            process.write(stdin, timeout)
        process.close_input()
        return process.wait(timeout, check=check)

    def script(self, text: str, *, timeout: float = TIMEOUT) -> Result:
        """Runs several lines of shell, and stops at the first that fails."""
        return self.run(["sh", "-ec", text], timeout=timeout)

    def read(self, path: str | Path) -> str:
        """A text file, without the white space around it."""
        return self.run(["cat", path]).stdout.strip()

    def wait_until(
        self, command: Command, timeout: float = TIMEOUT, *, by: Process | None = None
    ) -> Result:
        """Repeats a command until it succeeds, or `by`, which should make it so, has ended."""
        deadline = time.monotonic() + stretched(timeout)
        while (result := self.run(command, timeout=timeout, check=False)).status:
            if by and by.status is not None:
                raise CommandError(f"a process ended with status {by.status} before: {command}")
            if time.monotonic() > deadline:
                raise CommandTimeout(
                    f"still failing after {stretched(timeout):g} s: {command}\n{result.output}"
                )
            time.sleep(0.05)
        return result

    def wait_for_tcp(
        self, port: int, timeout: float = TIMEOUT, *, by: Process | None = None
    ) -> None:
        """Waits until something listens on a TCP port."""
        self.wait_until(f"grep -qE ':{port:04X} 0+:0000 0A' /proc/net/tcp*", timeout, by=by)

    def wait_for_cm(
        self, port: int, timeout: float = TIMEOUT, *, by: Process | None = None
    ) -> None:
        """Waits until something listens on an rdma_cm port."""
        self.wait_until(f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '", timeout, by=by)
