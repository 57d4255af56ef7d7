# SPDX-License-Identifier: GPL-2.0
"""QEMU's command line."""

import fcntl
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import kernels, paths

_KVM_CREATE_VM = 0xAE01
_MOUNT = "mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=mmap"

#: Whether a guest's time is its instructions, at a nanosecond each, whatever the host's speed.
COUNTS_INSTRUCTIONS = bool(os.environ.get("RXE_COUNT_INSTRUCTIONS"))


@functools.cache
def emulated() -> bool:
    """Whether guests run under emulation, because KVM does not work or a variable asks for it."""
    # Some virtual machines offer a /dev/kvm without the CPU's support, and its guests stall.
    supported = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    if os.environ.get("RXE_EMULATE") or COUNTS_INSTRUCTIONS or not supported:
        return True
    try:
        with Path("/dev/kvm").open("r+b", buffering=0) as kvm:
            os.close(fcntl.ioctl(kvm, _KVM_CREATE_VM, 0))
    except OSError:
        return True
    return False


def _tsc_khz() -> int:
    """The rate of the host's TSC, which an emulated guest shares, and misjudges on a busy host."""
    bogomips = re.findall(r"bogomips\s*: (\S+)", Path("/proc/cpuinfo").read_text())[0]
    return round(float(bogomips) * 500)


@dataclass(frozen=True)
class Share:
    """A folder of the host's that a guest mounts over 9p."""

    source: Path
    target: Path
    writable: bool = False


def mount_command(index: int) -> str:
    """The start of the command that mounts a guest's share; the folder is to follow."""
    return f"{_MOUNT} share{index}"


@dataclass(frozen=True)
class System:
    """What a guest boots."""

    kernel: Path
    initrd: Path | None
    disk: Path
    #: The end of the kernel's command line.
    start: str
    forgets: bool = True


#: The Debian root, with ``boot/init`` as its first process.
PLAIN = System(
    paths.KERNEL / "arch/x86/boot/bzImage",
    paths.KERNEL / "initrd" if kernels.CHOSEN is kernels.STOCK else None,
    paths.DISK,
    f'init=/bin/sh -- -c "{mount_command(0)} /mnt && exec /mnt/init"',
)


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def command_line(
    *,
    cpus: int,
    memory: int,
    console: Path,
    agent_fd: int,
    cable_fd: int | None,
    shares: Sequence[Share],
    kernel_options: str,
    system: System,
) -> list[str]:
    """The command that boots a guest. The first share must hold ``init``."""
    options = "console=ttyS0 loglevel=5 root=/dev/vda rw oops=panic panic=-1 log_buf_len=4M"
    if emulated():
        # The model decides the figures: this one has PCLMULQDQ for CRC-32, and lacks
        # ERMS, which would make memcpy() a `rep movsb` that QEMU is slow at.
        machine = ["-cpu", "Westmere"]
        if COUNTS_INSTRUCTIONS:
            machine += ["-accel", "tcg", "-icount", "shift=0"]
            tsc_khz = 1_000_000
        else:
            machine += ["-accel", "tcg,thread=multi"]
            tsc_khz = _tsc_khz()
        options += f" tsc=reliable tsc_early_khz={tsc_khz}"
    else:
        machine = ["-accel", "kvm", "-cpu", "host"]
    snapshot = "on" if system.forgets else "off"

    command = [
        *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"),
        *("-display", "none", "-nic", "none", *machine, "-smp", str(cpus), "-m", str(memory)),
        *("-kernel", str(system.kernel)),
        *(("-initrd", str(system.initrd)) if system.initrd else ()),
        *("-append", f"{options} {kernels.CHOSEN.boot_options} {kernel_options} {system.start}"),
        *("-drive", f"file={_escape(system.disk)},format=raw,if=virtio,snapshot={snapshot}"),
        *("-serial", f"file:{console}"),
        *("-chardev", f"socket,id=agent,fd={agent_fd}"),
        *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent"),
    ]
    for index, share in enumerate(shares):
        access = "" if share.writable else ",readonly=on"
        command += [
            "-virtfs",
            f"local,path={_escape(share.source)},mount_tag=share{index}"
            f",security_model=none,multidevs=remap{access}",
        ]
    if cable_fd is not None:
        # Two guests must not have the same address, and the two ends' numbers differ.
        mac = f"52:54:00:00:{cable_fd >> 8:02x}:{cable_fd & 0xFF:02x}"
        command += [
            *("-netdev", f"stream,id=cable,server=off,addr.type=fd,addr.str={cable_fd}"),
            *("-device", f"virtio-net-pci,netdev=cable,mac={mac},romfile="),
        ]
    return command
