# SPDX-License-Identifier: GPL-2.0
"""Each way of installing, in a clean Debian, by the commands that the documents give."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from rig import paths, topology
from rig.machine import Machine, boot, new_disk

from ..support.documents import example
from ..support.driver import setting
from ..support.programs import PERFTESTS, perftest, rping
from ..test_pyverbs import run_suite, suite  # noqa: F401

GUIDE = "Documentation/installing.md"
BUILD_TIMEOUT = 7200


@pytest.fixture
def disk() -> Iterator[Path]:
    with new_disk() as made:
        yield made


def user(machine: Machine, commands: str) -> str:
    """Runs commands in the user's clone, and shows and returns what they print."""
    script = f"exec 2>&1; set -e; cd rdma-rxe\n{commands}"
    output = machine.run(["su", "-", "user", "-c", script], timeout=BUILD_TIMEOUT).stdout
    print(f"$ {commands}\n{output}", flush=True)
    return output


def clone(machine: Machine) -> None:
    """Makes a repository of the checkout as it is, and has a new user clone that."""
    script = f"""
        useradd --create-home --shell /bin/bash user
        echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/yes
        git init -q --bare /srv/rdma-rxe.git
        export GIT_DIR=/srv/rdma-rxe.git GIT_WORK_TREE={paths.PROJECT}
        git add -A
        git -c user.name=test -c user.email=test@localhost commit -qm checkout
        chown -R user /srv/rdma-rxe.git
        su - user -c 'git clone -q file:///srv/rdma-rxe.git'
    """
    machine.script(script, timeout=600)


def keep_the_link(machine: Machine) -> None:
    unit = example(GUIDE, "[Service]").encode()
    machine.run("cat >/etc/systemd/system/rxe0.service", stdin=unit)
    user(machine, example(GUIDE, "systemctl enable"))


def runs_ours(machine: Machine, module: str) -> bool:
    """Whether the module, which must be loaded, is ours, and would be the next time too."""
    from_outside = "O" in machine.read(f"/sys/module/{module}/taint")
    assert ("Rust" in machine.run(f"modinfo -F description {module}").stdout) == from_outside
    return from_outside


def work_out(machine: Machine, pyverbs: Path) -> None:
    """Sees that the link came back with our driver, and runs the programs."""
    machine.wait_until("rdma link show rxe0/1 | grep -q 'ACTIVE.*eth0'", timeout=300)
    assert runs_ours(machine, "rdma_rxe")
    user(machine, "sudo systemctl disable --now rxe0")
    with topology.veth(machine) as link:
        rping(link)
        for program in PERFTESTS:
            perftest(link, program)
    with topology.single(machine) as link, setting(machine, "/proc/sys/vm/nr_hugepages", 8):
        run_suite(link.server, pyverbs, ipv6=False)


def c_driver_is_back(machine: Machine) -> None:
    with topology.veth(machine) as link:
        rping(link)
    assert not runs_ours(machine, "rdma_rxe")
    assert not runs_ours(machine, "ib_cm")
    assert machine.run("find /lib/modules/ -path '*/updates*'").stdout == ""


def test_make_install(disk: Path, suite: Path) -> None:  # noqa: F811
    with boot(disk) as machine:
        clone(machine)
        output = user(machine, example("README.md", "sudo make install"))
        assert "warning" not in output
        assert output.endswith("Hello over RDMA, through rxe0\n")
        assert runs_ours(machine, "rdma_rxe")
        user(machine, "sudo rdma link del rxe0")
        keep_the_link(machine)

    with boot(disk) as machine:
        work_out(machine, suite)
        assert not runs_ours(machine, "ib_cm")
        assert "sudo make uninstall" in user(machine, "make uninstall || true")
        user(machine, "sudo make uninstall && sudo modprobe -r rdma_rxe")
        c_driver_is_back(machine)


def test_packages(disk: Path, suite: Path) -> None:  # noqa: F811
    with boot(disk) as machine:
        clone(machine)
        keep_the_link(machine)
        assert not runs_ours(machine, "rdma_rxe")
        output = user(machine, example(GUIDE, "make deb"))
        assert output.count("the kernel's own C rdma_rxe is still loaded") == 1
        assert "/kernel/" in machine.run("modinfo -n ib_cm").stdout
        output = user(machine, example(GUIDE, "rdma-rxe-cm-dkms_"))
        assert "Installing /lib/modules" in output

    with boot(disk) as machine:
        work_out(machine, suite)
        assert runs_ours(machine, "ib_cm")

        # The hooks that a kernel's packages run must succeed, and leave the C driver.
        hooks = "sudo linux-run-hooks headers postinst {} -- configure"
        assert "7.4.0-next is not supported" in user(machine, hooks.format("7.4.0-next"))
        machine.run("echo '$(error planted)' | tee -a /usr/src/rdma-rxe-[0-9]*/Kbuild")
        machine.run("dkms unbuild rdma-rxe/$(cat /sys/module/rdma_rxe/version)", timeout=600)
        assert "goes on without the Rust rdma_rxe" in user(machine, hooks.format("$(uname -r)"))
        assert "/kernel/" in machine.run("modinfo -n rdma_rxe").stdout

        output = user(machine, example(GUIDE, "apt remove"))
        assert "the Rust rdma_rxe is still loaded" in output
        machine.run("! ls -d /var/cache/rdma-rxe && ! ls -d /var/lib/dkms/rdma-rxe*")

    with boot(disk) as machine:
        c_driver_is_back(machine)
