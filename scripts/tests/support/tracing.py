# SPDX-License-Identifier: GPL-2.0
"""Trace events, through ftrace."""

import contextlib
import re
from collections.abc import Iterator

from rig import Guest

TRACEFS = "/sys/kernel/tracing"
MOUNT = f"[ -e {TRACEFS}/trace ] || mount -t tracefs tracefs {TRACEFS}"

type Event = dict[str, str]


def parse(trace: str) -> list[Event]:
    """Each event's fields, and its name as ``name``. It reads the output of perf too."""
    lines = re.findall(r"\b((?:rxe|icm)_\w+): +(\w+=.*)", trace)
    return [
        {"name": name, **dict(re.findall(r"(\w+)=(.*?)(?= \w+=|$)", fields))}
        for name, fields in lines
    ]


@contextlib.contextmanager
def tracing(guest: Guest, *names: str) -> Iterator[list[Event]]:
    """A list that, after the block, holds the events of these names, such as ``rdma_rxe:*``."""
    events: list[Event] = []
    guest.script(f"{MOUNT}; cd {TRACEFS}; : >trace; echo '{' '.join(names)}' >set_event")
    try:
        yield events
    finally:
        events += parse(guest.script(f"cd {TRACEFS}; : >set_event; cat trace").stdout)


def select(events: list[Event], fields: str, **wanted: object) -> list[str]:
    """The values of some `fields`, joined by spaces, of each event that has the `wanted` ones."""
    return [
        " ".join(event[field] for field in fields.split())
        for event in events
        if all(event.get(field) == str(value) for field, value in wanted.items())
    ]
