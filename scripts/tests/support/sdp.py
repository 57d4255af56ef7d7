# SPDX-License-Identifier: GPL-2.0
"""Runs SDP's cases and its stream in a guest."""

import re

from rig import Link, Process, paths

from .programs import address
from .scale import SEED


def run(link: Link, file: str, cases: str = "*", *, tcp: bool = False, ipv6: bool = False) -> None:
    """Runs the cases of a file in sdp/, which must pass. With `tcp`, each runs over that first."""
    words = ["python3", "-BS", "-m", "sdp", file, cases, "tcp,sdp" if tcp else "sdp"]
    for host in (link.client, link.server):
        words += [host.namespace_file, address(host, ipv6)]
    link.server.guest.run(words, cwd=paths.PROJECT / "scripts/tests", timeout=120)


def stream(link: Link, mebibytes: int) -> Process:
    """Starts programs/sdp/stream.c, and waits until it has connected."""
    namespaces = (link.client.namespace_file, link.server.namespace_file)
    words = ["sdp-stream", *namespaces, link.server.ipv4, str(mebibytes), str(SEED)]
    process = link.server.guest.start(words)
    process.wait_for_output("connected")
    return process


def check_broken(traffic: Process) -> None:
    """As with TCP, the first thread of a `stream` to call hears the cause, and a later EPIPE."""
    assert re.search("connection abort|reset by peer|Broken pipe", traffic.wait(check=False).stderr)
