# SPDX-License-Identifier: GPL-2.0
"""The debug kernel's fault injection."""

import contextlib
from collections.abc import Callable, Iterator

from rig import Guest

from .shared import check_log

#: Each of these uses up a thread's ``fail-nth``, unless its filter says otherwise.
_KINDS = (
    "failslab",
    "fail_page_alloc",
    "fail_usercopy",
    "fail_mempool_alloc",
    "fail_mempool_alloc_bulk",
)
_BUDGET = 1 << 30

#: Where x86-64 loads modules.
ANY_MODULE = range(0xFFFFFFFFA0000000, 0xFFFFFFFFFF000000)

#: What the rest of the kernel says when it is refused memory.
_COMPLAINTS = (
    "socket: no more sockets",
    "kmemleak: Cannot allocate a scan area",
    "workqueue: Failed to ",
    "kobject_add_internal failed",
    "kobject_add error: -12",
    "kobject: can not set name",
    "infiniband rxe0: Couldn't ",
    "unable to add gid",
    "callbacks suppressed",
    "SLUB: Unable",
    "  cache: ",
    "  node 0: ",
)

_DEFAULTS = {
    "probability": 0,
    "ignore-gfp-wait": 1,
    "require-start": 0,
    "require-end": 2**64 - 1,
    "reject-start": 0,
    "reject-end": 0,
    "stacktrace-depth": 32,
}


def text_of(guest: Guest, module: str) -> range:
    """The addresses of a module's code."""
    folder = f"/sys/module/{module}"
    start = int(guest.read(f"{folder}/sections/.text"), 16)
    last = guest.run(f"grep -i ' t .*\\[{module}\\]' /proc/kallsyms | sort | tail -1").stdout
    return range(start, int(last.split()[0], 16))


def text_of_function(guest: Guest, name: str) -> range:
    """The addresses of a function's code."""
    symbols = guest.run(f"grep -i ' t ' /proc/kallsyms | sort | grep -A1 -w {name}").stdout
    start, end = (int(line.split()[0], 16) for line in symbols.splitlines())
    return range(start, end)


def _configure(guest: Guest, settings: dict[str, int], kinds: tuple[str, ...] = _KINDS) -> None:
    writes = (
        f"[ ! -e {kind}/{name} ] || echo {value} >{kind}/{name}"
        for name, value in settings.items()
        for kind in kinds
    )
    guest.script("\n".join(["cd /sys/kernel/debug", *writes]))


@contextlib.contextmanager
def injection(
    guest: Guest,
    *,
    called_from: range | None = None,
    spared: range = range(0),
    depth: int = 32,
    sleeping: bool = True,
    percent: int = 0,
) -> Iterator[Callable[[], int]]:
    """Lets allocations and user copies fail, and gives a function that counts the failures.

    Only those fail that have an address of `called_from`, and none of `spared`, among their
    last `depth` callers, and unless `sleeping`, only allocations that cannot wait. They fail
    when a thread's ``fail-nth`` says so, and `percent` of the allocations fail at random.
    """
    settings = {"verbose": 0, "times": _BUDGET, "min-order": 0, "ignore-gfp-highmem": 0}
    settings |= {"ignore-gfp-wait": int(not sleeping), "stacktrace-depth": depth}
    settings |= {"reject-start": spared.start, "reject-end": spared.stop}
    if called_from:
        settings |= {"require-start": called_from.start, "require-end": called_from.stop}

    def failures() -> int:
        left = guest.run(["cat", *(f"/sys/kernel/debug/{kind}/times" for kind in _KINDS)])
        return sum(_BUDGET - int(count) for count in left.stdout.split())

    _configure(guest, settings)
    _configure(guest, {"probability": percent}, _KINDS[:2])
    try:
        yield failures
    finally:
        _configure(guest, _DEFAULTS)
    check_log(guest, _COMPLAINTS)
