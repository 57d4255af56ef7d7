# SPDX-License-Identifier: GPL-2.0
"""libfabric, UCX and Open MPI, told which transport to use and otherwise left at their defaults.

Each of them can fall back to TCP or shared memory, so our counters must account for the data.
"""

import re
import subprocess
from pathlib import Path

import pytest

from rig import Host, Link, paths

from .support.driver import counting

FI_PINGPONG_PORT, UCX_PERFTEST_PORT = 47592, 13337
ITERATIONS = 100

either_path = pytest.mark.parametrize("link", ["veth", "single"], indirect=True)


@either_path
@pytest.mark.parametrize(
    ("provider", "endpoint", "size"),
    [("verbs", "msg", 65536), ("verbs", "dgram", 1024), ("verbs;ofi_rxm", "rdm", 1 << 18)],
    ids=["msg", "dgram", "rxm"],
)
def test_fi_pingpong(link: Link, provider: str, endpoint: str, size: int) -> None:
    def command(host: Host) -> str:
        domain = host.device + ("-dgram" if endpoint == "dgram" else "")
        return f"fi_pingpong -p '{provider}' -e {endpoint} -d {domain} -c -I 10 -S {size}"

    client = f"{command(link.client)} {link.server.ipv4}"
    with counting(link.server) as risen:
        _, report = link.run_both(command(link.server), client, port=FI_PINGPONG_PORT)
    assert re.search(r"^\S+ +10 +=10 ", report.stdout, re.MULTILINE), report.stdout
    assert min(risen["sent_bytes"], risen["rcvd_bytes"]) >= 10 * size


@either_path
@pytest.mark.parametrize(
    ("transport", "test", "size"),
    [
        ("rc_verbs", "am_lat", 32),
        ("rc_verbs", "put_bw -D zcopy", 65536),
        ("ud_verbs", "am_lat", 32),
        ("ud_verbs", "am_bw -D bcopy", 1024),
    ],
    ids=["rc_latency", "rc_bandwidth", "ud_latency", "ud_bandwidth"],
)
def test_ucx_perftest(link: Link, transport: str, test: str, size: int) -> None:
    def command(host: Host) -> str:
        return (
            f"ucx_perftest -d {host.device}:1 -x {transport} -t {test}"
            f" -s {size} -n {ITERATIONS} -w 10"
        )

    server, client = link.server, link.client
    # It needs a terminal on its standard input.
    with counting(server) as risen, server.start(command(server), terminal=True) as serving:
        server.wait_for_tcp(UCX_PERFTEST_PORT, by=serving)
        with client.start(f"{command(client)} {server.ipv4}", terminal=True) as calling:
            report = calling.wait().stdout
        serving.wait()
    assert re.search(rf"^Final: +{ITERATIONS} ", report, re.MULTILINE), report
    assert risen["rcvd_bytes"] >= ITERATIONS * size


@pytest.fixture(scope="module")
def alltoall() -> Path:
    source, program = Path(__file__).with_name("mpi") / "alltoall.c", paths.PROGRAMS / "alltoall"
    program.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["mpicc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program, source], check=True
    )
    return program


@pytest.mark.parametrize("link", ["single", "looped"], indirect=True)
def test_mpi_alltoall(link: Link, alltoall: Path) -> None:
    host = link.server
    environment = {
        # Open MPI leaves UCX aside unless it finds a Mellanox device.
        "OMPI_MCA_pml": "ucx",
        "OMPI_MCA_opal_common_ucx_tls": "any",
        "OMPI_MCA_opal_common_ucx_devices": "any",
        # Ranks on one host would use shared memory.
        "UCX_TLS": "ib,self",
        "UCX_NET_DEVICES": f"{host.device}:1",
    }
    command = f"mpirun --allow-run-as-root --oversubscribe -n 3 {alltoall}"
    with counting(host) as risen:
        report = host.run(command, env=environment, timeout=120).stdout
    checked = re.search(r"^(\d+) bytes checked$", report, re.MULTILINE)
    assert checked, report
    assert risen["rcvd_bytes"] >= int(checked[1]) > 0
