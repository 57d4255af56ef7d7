# SPDX-License-Identifier: GPL-2.0
"""Where a row's time goes."""

import signal

from rig import Link

from .workload import Row

_FUNCTIONS = 50


def profile(link: Link, row: Row, seconds: int) -> str:
    """Samples every CPU while the row runs, and returns the busiest objects and functions."""
    guest = link.client.guest
    guest.run("rm -f perf.data")
    with guest.start("exec perf record -a -e cpu-clock -F 999 -B -N -o perf.data") as perf:
        guest.wait_until("test -s perf.data", by=perf)
        figures = row.workload.measure(link, seconds).figures
        perf.stop(signal.SIGINT)

    def report(keys: str, lines: int) -> str:
        # perf cannot demangle Rust's v0 names; c++filt can, but adds each crate's hash.
        return guest.run(
            f"perf report --stdio -q --sort {keys} -i perf.data | grep . | head -n {lines}"
            r" | c++filt | sed -E 's/\[[0-9a-f]{8,}\]//g; s/[ -]+$//'",
            timeout=180,
        ).stdout

    measured = zip(figures, row.workload.metrics, strict=True)
    title = f"{row.name}, {guest.driver}: " + ", ".join(f"{f:g} {m.unit}" for f, m in measured)
    return f"{title}\n\n{report('dso', 8)}\n{report('dso,symbol', _FUNCTIONS)}"
