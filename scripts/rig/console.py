# SPDX-License-Identifier: GPL-2.0
"""Watches a guest's console, which gets the kernel's warnings and worse."""

import re
import time
from pathlib import Path

_TROUBLE = re.compile(
    r"WARNING:|BUG:|kernel BUG at|Oops|Kernel panic|general protection fault|Call Trace:"
    r"|rust_kernel: panicked|UBSAN:|detected (expedited )?stall|blocked for more than"
    r"|waiting for \S+ to become free|NOHZ tick-stop error|Out of memory"
)


class Console:
    """The file that QEMU writes a guest's console to."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path = path
        self._checked = 0

    def text(self) -> str:
        """All of it."""
        return self.path.read_text(errors="replace")

    def new_trouble(self) -> str | None:
        """The kernel's report, if it has begun one since the last call."""
        start = self._checked
        if not _TROUBLE.search(self._new_lines()):
            return None
        # Let the stack trace finish.
        for _ in range(10):
            time.sleep(0.5)
            if not self._new_lines():
                break
        return self.path.read_bytes()[start : self._checked].decode(errors="replace")

    def _new_lines(self) -> str:
        with self.path.open("rb") as file:
            file.seek(self._checked)
            data = file.read()
        data = data[: data.rfind(b"\n") + 1]
        self._checked += len(data)
        return data.decode(errors="replace")
