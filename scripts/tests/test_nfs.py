# SPDX-License-Identifier: GPL-2.0
"""NFS over RDMA, with the kernel's own client and server."""

import contextlib
from collections.abc import Iterator

from rig import Host, Link

from .support.network import lossy
from .support.storage import MIB, carrying

PORT = 20049
EXPORT, MOUNT = "/srv/export", "/mnt/nfs"
PIPES, CLIENTS = "/run/rpc_pipefs", "/run/nfsdcld"
#: Not a multiple of four, so that the last chunk needs padding.
SIZE = 16 * MIB + 1001


@contextlib.contextmanager
def exported(server: Host) -> Iterator[None]:
    """Serves an empty folder over RDMA, and over nothing else."""
    server.script(f"""
        modprobe -a nfsd rpcrdma
        mount -t nfsd nfsd /proc/fs/nfsd
        mount --mkdir -t tmpfs tmpfs {EXPORT}
        mount --mkdir -t rpc_pipefs sunrpc {PIPES}
        exportfs -o rw,fsid=0,insecure,no_root_squash '*:{EXPORT}'
    """)
    try:
        # With nfsdcld to say that no client has state to reclaim, there is no grace period.
        with (
            server.start("rpc.mountd --foreground --no-nfs-version 3"),
            server.start(f"nfsdcld -F -p {PIPES} -s {CLIENTS}") as tracker,
        ):
            server.wait_until("ls -l /proc/$(pidof nfsdcld)/fd | grep inotify", by=tracker)
            server.script(f"""
                cd /proc/fs/nfsd
                echo -3 +4 >versions
                echo rdma {PORT} >portlist
                echo 4 >threads
            """)
            try:
                yield
            finally:
                server.run("echo 0 >/proc/fs/nfsd/threads")
    finally:
        server.script(f"""
            exportfs -ua
            exportfs -f
            umount --lazy {EXPORT} {PIPES} /proc/fs/nfsd
            rm -rf {CLIENTS}
        """)


@contextlib.contextmanager
def mounted(link: Link) -> Iterator[None]:
    """Mounts the server's folder, with nothing of it in the client's cache."""
    options = f"vers=4.1,proto=rdma,port={PORT}"
    link.client.run(f"mount --mkdir -t nfs -o {options} {link.server.ipv4}:/ {MOUNT}")
    try:
        yield
    finally:
        link.client.run(f"umount {MOUNT}")


def digest(host: Host, path: str) -> str:
    return host.run(["cksum", path]).stdout.split()[0]


def copy_and_check(link: Link) -> dict[str, int]:
    """Copies a file there and reads it back. Gives the rise in the server's counters."""
    link.client.run(f"head -c {SIZE} /dev/urandom >/tmp/original")
    original = digest(link.client, "/tmp/original")
    with exported(link.server), carrying(link, SIZE) as risen:
        with mounted(link):
            link.client.run(f"cp /tmp/original {MOUNT}/copy")
        assert digest(link.server, f"{EXPORT}/copy") == original
        with mounted(link):
            link.client.run(f"cmp /tmp/original {MOUNT}/copy")
    link.client.run("rm /tmp/original")
    return risen


def test_from_memory_to_memory(single: Link) -> None:
    assert copy_and_check(single)["sent_batches"] == 0


def test_in_packets(looped: Link) -> None:
    assert copy_and_check(looped)["rcvd_batches"] > 0


def test_with_loss(looped: Link) -> None:
    with lossy(looped):
        copy_and_check(looped)


def test_against_c(against_c: Link) -> None:
    copy_and_check(against_c)
