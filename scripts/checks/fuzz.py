# SPDX-License-Identifier: GPL-2.0
"""Builds the targets in rust/fuzz as cargo-fuzz does, and runs them."""

import argparse
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from rig import paths

from .tally import Tally

SOURCE = paths.PROJECT / "rust/fuzz"
#: For the build, each target's corpus, and the inputs that failed.
FOLDER = paths.OUT / "fuzz"

# Naming the target keeps the flags away from build scripts.
_TRIPLE = "x86_64-unknown-linux-gnu"
_COVERAGE = ("level=4", "inline-8bit-counters", "pc-table", "trace-compares")
_LIMITS = ("-max_len=1024", "-len_control=20", "-timeout=600", "-print_final_stats=1")
_RUNS_IN_CI = 20_000


def _targets() -> list[str]:
    manifest = tomllib.loads((SOURCE / "Cargo.toml").read_text())
    return [binary["name"] for binary in manifest["bin"]]


def _build() -> bool:
    """The crates have no unsafe code, so there is no sanitizer, and a stable rustc will do."""
    flags = ["--cfg=fuzzing", "-Cpasses=sancov-module", "-Ccodegen-units=1"]
    flags += [f"-Cllvm-args=-sanitizer-coverage-{option}" for option in _COVERAGE]
    command = ["cargo", "build", "--quiet", "--locked", "--release", f"--target={_TRIPLE}"]
    variables = {**os.environ, "RUSTFLAGS": " ".join(flags), "CARGO_TARGET_DIR": str(FOLDER)}
    return subprocess.run(command, cwd=SOURCE, env=variables, check=False).returncode == 0


def _command(target: str) -> list[str | Path]:
    return [FOLDER / _TRIPLE / "release" / target, *_LIMITS, f"-artifact_prefix={FOLDER}/{target}-"]


def briefly(tally: Tally) -> None:
    """Tries the same inputs each time: addresses steer the fuzzer too, so they are fixed."""
    built = _build()
    tally.record("the fuzz targets build", built)
    for target in _targets() if built else ():
        options = ("-seed=1", f"-runs={_RUNS_IN_CI}", "-verbosity=0", "-print_funcs=0")
        tally.check(target, "setarch", "--addr-no-randomize", *_command(target), *options)


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=", description="Fuzzes the protocols.")
    parser.add_argument("targets", nargs="*", choices=_targets(), help="what to fuzz (all)")
    parser.add_argument("--seconds", type=int, default=3600, help="for each target (%(default)s)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run this input alone")
    arguments = parser.parse_args()
    if not _build():
        return 1

    tally = Tally()
    for target in arguments.targets or _targets():
        corpus = FOLDER / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        duration = f"-max_total_time={arguments.seconds}"
        tally.check(target, *_command(target), duration, arguments.replay or corpus)
    return 1 if tally.failures else 0


if __name__ == "__main__":
    sys.exit(main())
