# SPDX-License-Identifier: GPL-2.0
"""The modules in Debian's kernel."""

import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from rig import Driver, Guest, Link, Result, paths, topology

from ..support.documents import example
from ..support.programs import perftest, rping
from .conftest import CHECKOUT, output


def test_no_module_can_panic(driver: Driver) -> None:
    modules = [file.with_suffix(".ko") for file in paths.MODULES.glob("*.checked")]
    assert paths.MODULE in modules
    subprocess.run([paths.PROJECT / "scripts/check-symbols", *modules], check=True)


@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_programs(link: Link) -> None:
    assert "Debian" in link.server.run("uname -v").stdout
    rping(link)
    perftest(link, "ib_write_bw")


def test_demo() -> None:
    assert "unloaded, with no warning" in output("python3", "-m", "commands.demo")


def test_readme_in_the_vm() -> None:
    lines = example("README.md", "make demo").splitlines()
    ((_, _, folder, *command),) = (shlex.split(line) for line in lines if "--share" in line)
    places = ("--cwd", paths.PROJECT, "--share", paths.PROJECT / folder)
    greeting = output("python3", "-m", "commands.vm", *places, "--", *command)
    assert greeting == "Hello over RDMA, through rxe0"


@pytest.fixture
def host(built: Path) -> Iterator[Guest]:
    """A guest that runs the C driver, and whose modules can be changed."""
    with Guest(Driver.C) as guest:
        guest.script("cp -rL /lib/modules /run && mount --bind /run/modules /lib/modules")
        yield guest


def make(guest: Guest, goal: str, *, check: bool = True) -> Result:
    return guest.run(["make", "-s", "-C", CHECKOUT, goal], check=check, timeout=180)


def autoloads_ours(guest: Guest) -> bool:
    guest.run("modprobe -r rdma_rxe")
    with topology.single(guest) as link:
        rping(link)
    return guest.run("test -f /sys/module/rdma_rxe/version", check=False).status == 0


def test_taking_over_and_giving_back(host: Guest) -> None:
    cure = "run 'sudo modprobe -r rdma_rxe', or reboot"
    message = make(host, "install").stderr
    assert "the kernel's own C rdma_rxe is still loaded" in message
    assert cure in message
    assert autoloads_ours(host)
    assert "an earlier build of rdma_rxe is still loaded" in make(host, "install").stderr

    message = make(host, "uninstall").stderr
    assert "the Rust rdma_rxe is still loaded" in message
    assert cure in message
    assert not autoloads_ours(host)

    host.run("echo 1 >/sys/module/module/parameters/sig_enforce")
    refused = make(host, "install", check=False)
    assert refused.status
    assert "loads only signed modules" in refused.stderr
    assert not autoloads_ours(host)
