# SPDX-License-Identifier: GPL-2.0
"""The messages between the rig and the agent in a guest, over a virtio serial port."""

import enum
import os
import struct
from collections.abc import Iterator
from typing import IO

_HEADER = struct.Struct("<BII")


class Kind(enum.IntEnum):
    """What a message says about the process whose number it carries."""

    # To the guest.
    START = enum.auto()  # JSON: argv, cwd, env, terminal
    INPUT = enum.auto()  # bytes for standard input; none closes it
    SIGNAL = enum.auto()  # a decimal number
    RESIZE = enum.auto()  # JSON: rows and columns
    # From the guest.
    INPUT_TAKEN = enum.auto()
    STDOUT = enum.auto()
    STDERR = enum.auto()
    EXIT = enum.auto()  # the status, as a shell would print it


def write_all(fd: int, data: bytes) -> None:
    """Writes all of `data`, however the file cuts it up."""
    while data:
        data = data[os.write(fd, data) :]


def encode(kind: Kind, number: int, body: bytes) -> bytes:
    """One message."""
    return _HEADER.pack(kind, number, len(body)) + body


def messages(stream: IO[bytes]) -> Iterator[tuple[Kind, int, bytes]]:
    """The messages of a buffered stream, until it ends."""
    while len(header := stream.read(_HEADER.size)) == _HEADER.size:
        kind, number, length = _HEADER.unpack(header)
        body = stream.read(length)
        if len(body) < length:
            return
        yield Kind(kind), number, body
