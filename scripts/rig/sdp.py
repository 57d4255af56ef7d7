# SPDX-License-Identifier: GPL-2.0
"""The Sockets Direct Protocol's module and its preload library."""

import contextlib
from collections.abc import Iterator

from . import build, paths
from .errors import RigError
from .guest import Guest

MODULE = paths.MODULE.with_name("ib_sdp.ko")
#: The module without the rule that keeps credits for replies.
NO_RULE = MODULE.with_stem("ib_sdp_no_rule")


def preload() -> dict[str, str]:
    """Builds the library, and returns the environment that makes a program use it."""
    source = paths.PROJECT / "rust/preload"
    build.run_make(paths.PROGRAMS, "-s", "-C", str(source), f"O={paths.PROGRAMS}")
    return {"LD_PRELOAD": str(paths.PROGRAMS / "libsdp-preload.so")}


@contextlib.contextmanager
def loaded(guest: Guest, *, rule: bool = True, **parameters: int) -> Iterator[None]:
    """Has the module loaded. It must unload once the guest's commands are dead."""
    file = MODULE if rule else NO_RULE

    def unload() -> None:
        guest.kill_all()
        guest.run(["rmmod", file.stem])

    guest.run(["insmod", file, *(f"{name}={value}" for name, value in parameters.items())])
    try:
        yield
    except BaseException:
        # The first failure is the one to report.
        with contextlib.suppress(RigError):
            unload()
        raise
    unload()
