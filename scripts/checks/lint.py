# SPDX-License-Identifier: GPL-2.0
"""The linters."""

import re
from pathlib import Path

from rig import build, paths

from . import fuzz
from .tally import FOLDER, Tally

_NOT_SOURCE = (paths.OUT, paths.CACHE, paths.PROJECT / "build", paths.PROJECT / ".git")


def _source_files() -> list[Path]:
    """Every file of the project's. An unpacked release has no git to ask."""
    files: list[Path] = []
    for folder, folders, names in paths.PROJECT.walk():
        folders[:] = [f for f in folders if f != "target" and folder / f not in _NOT_SOURCE]
        files += (folder / name for name in names if "_generated." not in name)
    return sorted(file.relative_to(paths.PROJECT) for file in files if file.is_file())


def _is_shell(file: Path) -> bool:
    with (paths.PROJECT / file).open("rb") as text:
        return file.suffix == ".sh" or bool(re.match(rb"#!.*\b(ba)?sh\b", text.readline(80)))


def scripts(tally: Tally) -> None:
    """Lints the Python and the shell."""
    files = _source_files()
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if not file.is_relative_to("scripts/tests")]
    tally.check("ruff check", "ruff", "check", "--quiet", "--no-cache", *python)
    tally.check("ruff format", "ruff", "format", "--quiet", "--no-cache", "--diff", *python)
    tally.check("mypy", "mypy", "--strict", f"--cache-dir={FOLDER / 'mypy'}", *typed)
    tally.check("shellcheck", "shellcheck", "--external-sources", *filter(_is_shell, files))


def rust(tally: Tally) -> None:
    """Lints the Rust, both as cargo builds it and as Kbuild does."""
    files = [file for file in _source_files() if file.suffix == ".rs"]
    tally.check("rustfmt", "rustfmt", "--check", *files)
    clippy = ("cargo", "clippy", "--quiet", "--locked", "--workspace", "--all-targets")
    tally.check("clippy on the host", *clippy, "--", "-Dwarnings", cwd=paths.PROJECT / "rust")
    without_libfuzzer = ("--no-default-features", "--", "-Dwarnings")
    tally.check("clippy on the fuzz targets", *clippy, *without_libfuzzer, cwd=fuzz.SOURCE)
    build.kbuild(FOLDER / "clippy", "-s", "-k", "CLIPPY=1", "KRUSTFLAGS=-Dwarnings", "modules")
    print("ok: clippy in the kernel")
    tally.record("clippy in the kernel", True)
