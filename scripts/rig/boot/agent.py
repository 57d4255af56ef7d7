# SPDX-License-Identifier: GPL-2.0
"""Runs in a guest, and starts processes at the rig's request."""

import contextlib
import json
import os
import resource
import select
import subprocess
import termios
import threading
import time
from typing import IO, TYPE_CHECKING, Any

# In the guest this file is a script, with no package around it.
if TYPE_CHECKING:
    from .wire import Kind, encode, messages, write_all
else:
    from wire import Kind, encode, messages, write_all

PORT = "/dev/vport0p1"
#: No less than a pipe holds, so that one read empties it.
CHUNK = 1 << 16
#: How long to go on reading what the children of a finished process write.
LINGER = 0.5


class Port:
    """The way to the rig."""

    def __init__(self) -> None:
        while not os.path.exists(PORT):
            time.sleep(0.01)
        self.fd = os.open(PORT, os.O_RDWR)
        self._lock = threading.Lock()
        # Until the host's end is open, a read reports the end of the file.
        while not select.select([], [self.fd], [], 0.01)[1]:
            pass

    def send(self, kind: Kind, number: int, body: bytes = b"") -> None:
        """Sends one message, from any thread."""
        with self._lock:
            write_all(self.fd, encode(kind, number, body))


class Child:
    """A process in a session of its own."""

    def __init__(self, port: Port, number: int, request: dict[str, Any]) -> None:
        self._port = port
        self._number = number
        options = {"cwd": request["cwd"], "env": request["env"], "bufsize": 0}
        self._stdin: IO[bytes]
        self._outputs: dict[IO[bytes], Kind]

        if request["terminal"]:
            master, slave = os.openpty()
            termios.tcsetwinsize(master, request["terminal"])
            self._stdin = os.fdopen(os.dup(master), "wb", 0)
            self._outputs = {os.fdopen(master, "rb", 0): Kind.STDOUT}
            argv = ["setsid", "--ctty", *request["argv"]]
            with os.fdopen(slave) as tty:
                self._process = subprocess.Popen(argv, stdin=tty, stdout=tty, stderr=tty, **options)
        else:
            pipe = subprocess.PIPE
            self._process = process = subprocess.Popen(
                request["argv"],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
                **options,
            )
            assert process.stdin and process.stdout and process.stderr
            self._stdin = process.stdin
            self._outputs = {process.stdout: Kind.STDOUT, process.stderr: Kind.STDERR}

    def feed(self, data: bytes) -> None:
        """Writes to standard input, which may block, or closes it."""
        with contextlib.suppress(OSError, ValueError):
            if data:
                write_all(self._stdin.fileno(), data)
            else:
                self._stdin.close()
        self._port.send(Kind.INPUT_TAKEN, self._number)

    def signal(self, number: int) -> None:
        """Signals the whole process group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def resize(self, size: tuple[int, int]) -> None:
        """Changes the size of the terminal."""
        with contextlib.suppress(termios.error, ValueError):
            termios.tcsetwinsize(self._stdin, size)

    def relay(self) -> None:
        """Sends the output on until the process ends, and then its status."""
        with os.fdopen(os.pidfd_open(self._process.pid), "rb", 0) as ended:
            while ended not in (ready := select.select([ended, *self._outputs], [], [])[0]):
                self._forward(ready)
        deadline = time.monotonic() + LINGER
        while ready := select.select(list(self._outputs), [], [], 0)[0]:
            self._forward(ready)
            if time.monotonic() > deadline:
                break
        for stream in (self._stdin, *self._outputs):
            stream.close()
        status = self._process.wait()
        self._port.send(Kind.EXIT, self._number, b"%d" % (status if status >= 0 else 128 - status))

    def _forward(self, streams: list[Any]) -> None:
        for stream in streams:
            try:
                data = stream.read(CHUNK)
            except OSError:  # how a terminal ends
                data = b""
            if data:
                self._port.send(self._outputs[stream], self._number, data)
            else:
                del self._outputs[stream]
                stream.close()


def main() -> None:
    """Serves the rig until it hangs up."""
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1 << 16, 1 << 16))
    port = Port()
    children: dict[int, Child] = {}

    def relay(number: int) -> None:
        children[number].relay()
        del children[number]

    for kind, number, body in messages(os.fdopen(port.fd, "rb")):
        if kind is Kind.START:
            try:
                children[number] = Child(port, number, json.loads(body))
            except OSError as error:
                port.send(Kind.STDERR, number, f"{error.filename}: {error.strerror}\n".encode())
                status = b"127" if isinstance(error, FileNotFoundError) else b"126"
                port.send(Kind.EXIT, number, status)
            else:
                threading.Thread(target=relay, args=(number,), daemon=True).start()
        elif child := children.get(number):
            if kind is Kind.INPUT:
                threading.Thread(target=child.feed, args=(body,), daemon=True).start()
            elif kind is Kind.SIGNAL:
                child.signal(int(body))
            elif kind is Kind.RESIZE:
                child.resize(json.loads(body))


if __name__ == "__main__":
    main()
