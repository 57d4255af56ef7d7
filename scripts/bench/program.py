# SPDX-License-Identifier: GPL-2.0
"""Builds and runs ``meter``, our own program, for what perftest cannot do or is slow to start."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rig import Link, RigError, build, paths

from .workload import BANDWIDTH, RATE, Measurement, Metric

_FOLDER = paths.OUT / "programs/bench"


def build_meter() -> None:
    """Brings the program up to date."""
    build.run_make(_FOLDER, "-s", "-C", str(Path(__file__).with_name("meter")), f"O={_FOLDER}")


@dataclass(frozen=True)
class Meter:
    """One of the program's scenarios, with the client as its end `a` and the server as `b`."""

    #: The scenario's name and its options.
    arguments: str
    #: The metrics, by the names under which it prints them.
    figures: Mapping[str, Metric]
    #: How long it runs, for each second that was asked for.
    milliseconds: int = 250

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """What it measures."""
        return tuple(self.figures.values())

    def measure(self, link: Link, seconds: int) -> Measurement:
        """Runs the scenario."""
        # The first of two options with the same name counts.
        words = [*self.arguments.split(), "mtu=4096", f"ms={seconds * self.milliseconds}"]
        for end, host in (("a", link.client), ("b", link.server)):
            words += [f"{end}={host.device}", f"{end}_namespace={host.namespace}"]
            words.append(f"{end}_address={host.ipv6 if 'ipv6=1' in words else host.ipv4}")
        output = link.client.guest.run([_FOLDER / "meter", *words], timeout=40 + seconds).stdout
        try:
            printed = {name: float(value) for name, value in map(str.split, output.splitlines())}
            return Measurement([printed[name] for name in self.figures], int(printed["payload"]))
        except (KeyError, ValueError) as error:
            raise RigError(f"figures are missing from {self.arguments}:\n{output}") from error


def bandwidth(arguments: str, milliseconds: int = 250) -> Meter:
    """The bandwidth of a scenario."""
    return Meter(arguments, {"bandwidth": BANDWIDTH}, milliseconds)


def stream(operation: str, size: int = 65536, options: str = "") -> Meter:
    """Requests of one kind: the rate of short ones, or the bandwidth of long ones."""
    arguments = f"stream op={operation} size={size} {options}"
    return Meter(arguments, {"rate": RATE}) if size < 4096 else bandwidth(arguments)
