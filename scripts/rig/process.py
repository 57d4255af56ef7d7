# SPDX-License-Identifier: GPL-2.0
"""Processes in a guest, and the channel to the agent that runs them."""

import contextlib
import itertools
import json
import os
import re
import shlex
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from signal import SIGKILL, SIGTERM
from typing import Self

from . import kernels
from .boot.wire import Kind, encode, messages
from .errors import CommandError, CommandTimeout

#: A string is a script for ``sh``; a sequence is a program and its arguments.
type Command = str | Sequence[str | int | os.PathLike[str]]
#: Takes output as it arrives.
type Sink = Callable[[bytes], object]

#: Seconds that a wait may take unless the caller says otherwise.
TIMEOUT = 60.0


def stretched(timeout: float | None) -> float:
    """The seconds that a time-out stands for on the guests' kernel."""
    return threading.TIMEOUT_MAX if timeout is None else timeout * kernels.CHOSEN.patience


def argv_of(command: Command) -> list[str]:
    """The program and the arguments that run `command`."""
    return ["sh", "-c", command] if isinstance(command, str) else [str(word) for word in command]


@dataclass(frozen=True)
class Result:
    """How a command ended. Signal N gives the status 128 + N."""

    status: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        """Standard output, then standard error."""
        return self.stdout + self.stderr


class Channel:
    """The connection to a guest's agent. `check` raises if the guest is in trouble."""

    def __init__(self, connection: socket.socket, check: Callable[[], None]) -> None:
        self._connection = connection
        self.check = check
        self._sending = threading.Lock()
        self._changed = threading.Condition()
        self._numbers = itertools.count()
        self.running: dict[int, Process] = {}
        threading.Thread(target=self._receive, daemon=True).start()

    def register(self, process: "Process") -> int:
        """Gives `process` its number, and the messages that carry it."""
        number = next(self._numbers)
        self.running[number] = process
        return number

    def send(self, kind: Kind, number: int, body: bytes) -> None:
        """Sends a message. If the guest has gone, the next wait says so."""
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(encode(kind, number, body))

    def wait(self, condition: Callable[[], object], timeout: float | None) -> bool:
        """Whether `condition` came true in time."""
        start = time.monotonic()
        while True:
            with self._changed:
                met = self._changed.wait_for(condition, 0.1)
            self.check()
            if met or time.monotonic() - start > stretched(timeout):
                return bool(met)

    def _receive(self) -> None:
        with contextlib.suppress(OSError), self._connection.makefile("rb") as stream:
            for kind, number, body in messages(stream):
                if process := self.running.get(number):
                    process.deliver(kind, body)
                if kind is Kind.EXIT:
                    del self.running[number]
                with self._changed:
                    self._changed.notify_all()


class Process:
    """A command that was started in a guest. A ``with`` block kills it on the way out."""

    def __init__(
        self,
        channel: Channel,
        argv: list[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        terminal: tuple[int, int] | None,
        sinks: tuple[Sink, Sink] | None,
    ) -> None:
        #: The exit status, or None while it runs.
        self.status: int | None = None
        self._argv = argv
        self._channel = channel
        self._stdout, self._stderr = bytearray(), bytearray()
        self._sinks = sinks or (self._stdout.extend, self._stderr.extend)
        self._input_taken = threading.Event()
        self._number = channel.register(self)
        request = {"argv": argv, "cwd": cwd, "env": env, "terminal": terminal}
        channel.send(Kind.START, self._number, json.dumps(request).encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(SIGKILL)

    @property
    def stdout(self) -> str:
        """The standard output so far."""
        return self._stdout.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """The standard error so far."""
        return self._stderr.decode(errors="replace")

    def wait(self, timeout: float | None = TIMEOUT, *, check: bool = True) -> Result:
        """Waits for the end.

        Kills the process and raises `CommandTimeout` if that takes too long. With
        `check`, raises `CommandError` unless the status is zero.
        """
        if not self._channel.wait(self._ended, timeout):
            self.signal(SIGKILL)
            outcome = "was killed" if self._channel.wait(self._ended, 5) else "cannot be killed"
            raise CommandTimeout(
                self._describe(f"ran for over {stretched(timeout):g} s and {outcome}")
            )
        assert self.status is not None
        if check and self.status:
            raise CommandError(self._describe(f"ended with status {self.status}"))
        return Result(self.status, self.stdout, self.stderr)

    def wait_for_output(self, pattern: str, timeout: float = TIMEOUT) -> re.Match[str]:
        """Waits until either output matches. Many programs flush only to a `terminal`."""

        def search() -> re.Match[str] | None:
            return re.search(pattern, self.stdout + self.stderr, re.MULTILINE)

        in_time = self._channel.wait(lambda: search() or self._ended(), timeout)
        if match := search():
            return match
        error = CommandError if in_time else CommandTimeout
        raise error(self._describe(f"did not print {pattern!r} (status: {self.status})"))

    def write(self, data: bytes, timeout: float | None = TIMEOUT) -> None:
        """Writes one or more bytes to standard input."""
        if not self.feed(data, timeout):
            self._channel.check()
            raise CommandTimeout(self._describe("does not read its input"))

    def feed(self, data: bytes, timeout: float | None = None) -> bool:
        """`write` for a second thread: says whether it was in time, and raises nothing."""
        self._input_taken.clear()
        self._channel.send(Kind.INPUT, self._number, data)
        return self._ended() or self._input_taken.wait(stretched(timeout))

    def close_input(self) -> None:
        """Closes standard input."""
        self._channel.send(Kind.INPUT, self._number, b"")

    def signal(self, number: int) -> None:
        """Signals the process and its children."""
        self._channel.send(Kind.SIGNAL, self._number, b"%d" % number)

    def stop(self, number: int = SIGTERM, timeout: float = TIMEOUT) -> Result:
        """Sends a signal and waits for the end, whatever the status."""
        self.signal(number)
        return self.wait(timeout, check=False)

    def resize(self, size: tuple[int, int]) -> None:
        """Gives the terminal this many rows and columns."""
        self._channel.send(Kind.RESIZE, self._number, json.dumps(size).encode())

    def deliver(self, kind: Kind, body: bytes) -> None:
        """Takes a message from the channel."""
        if kind is Kind.EXIT:
            self.status = int(body)
        if kind in (Kind.EXIT, Kind.INPUT_TAKEN):
            self._input_taken.set()
        else:
            self._sinks[kind is Kind.STDERR](body)

    def _ended(self) -> bool:
        return self.status is not None

    def _describe(self, what: str) -> str:
        return f"{shlex.join(self._argv)} {what}\n{self.stdout[-6000:]}{self.stderr[-6000:]}"
