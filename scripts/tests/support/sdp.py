# SPDX-License-Identifier: GPL-2.0
"""Runs SDP's cases and its stream in a guest."""

import re

from rig import Link, Process, paths

from .scale import SEED


def _namespaces(link: Link) -> list[str]:
    hosts = (link.client, link.server)
    return [f"/run/netns/{h.namespace}" if h.namespace else "/proc/1/ns/net" for h in hosts]


def run(link: Link, file: str, cases: str = "*", *, tcp: bool = False, ipv6: bool = False) -> None:
    """Runs the cases of a file in sdp/, which must pass. With `tcp`, each runs over that first."""
    words = ["python3", "-BS", "-m", "sdp", file, cases, "tcp,sdp" if tcp else "sdp"]
    for namespace, host in zip(_namespaces(link), (link.client, link.server), strict=True):
        words += [namespace, host.ipv6 if ipv6 else host.ipv4]
    link.server.guest.run(words, cwd=paths.PROJECT / "scripts/tests", timeout=120)


def stream(link: Link, mebibytes: int) -> Process:
    """Starts programs/sdp/stream.c, and waits until it has connected."""
    words = ["sdp-stream", *_namespaces(link), link.server.ipv4, str(mebibytes), str(SEED)]
    process = link.server.guest.start(words)
    process.wait_for_output("connected")
    return process


def check_broken(traffic: Process) -> None:
    """As with TCP, the first thread of a `stream` to call hears the cause, and a later EPIPE."""
    assert re.search("abort|reset by peer|Broken pipe", traffic.wait(check=False).stderr)
