# SPDX-License-Identifier: GPL-2.0
"""What make deb builds."""

import subprocess
from pathlib import Path

import pytest

from .conftest import CACHE, CHECKOUT, HEADERS, output, succeed

each_package = pytest.mark.parametrize(
    ("name", "module"),
    [("rdma-rxe", "rdma_rxe"), ("rdma-rxe-cm", "ib_cm"), ("rdma-rxe-sdp", "ib_sdp")],
)


@pytest.fixture(scope="module")
def unpacked(built: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder for each package, from a checkout that has been built in."""
    folder = tmp_path_factory.mktemp("packages")
    succeed("deb")
    for package in CHECKOUT.glob("build/*.deb"):
        output("dpkg-deb", "--raw-extract", package, folder / package.name.split("-dkms_")[0])
    return folder


@each_package
def test_contents(unpacked: Path, built: Path, name: str, module: str) -> None:
    top, version = unpacked / name, output("modinfo", "-F", "version", built)
    sources = Path("usr/src", f"{name}-{version}")

    control = (top / "DEBIAN/control").read_text()
    assert f"Package: {name}-dkms\nVersion: {version}\n" in control
    assert "in Rust (DKMS)\n" in control
    depends = control.split("Depends: ")[1].splitlines()[0].split(", ")
    assert {"dkms", "linux-source-7.3", "rustc", "rust-src", "bindgen"} <= {
        entry.split()[0] for entry in depends
    }

    script = f'. {top / sources}/dkms.conf; echo "${{BUILT_MODULE_NAME[*]}}" "$PACKAGE_VERSION"'
    assert output("bash", "-c", script) == f"{module} {version}"
    for hooks in ("postinst.d", "header_postinst.d"):
        target = (top / "usr/share/kernel" / hooks / f"dkms-{name}").readlink()
        assert (top / target.relative_to("/")).stat().st_mode & 0o777 == 0o755

    assert subprocess.run(["grep", "-rIE", "@[A-Z_]+@", top]).returncode == 1
    assert not [file for file in top.rglob("*") if file.suffix in (".o", ".ko", ".rmeta")]


def test_packages_share_no_file(unpacked: Path) -> None:
    files = [
        file.relative_to(top)
        for top in unpacked.iterdir()
        for file in top.glob("usr/**/*")
        if not file.is_dir()
    ]
    assert len(files) == len(set(files))


@each_package
def test_sources_build(unpacked: Path, name: str, module: str) -> None:
    """With the command that DKMS would run."""
    (sources,) = (unpacked / name).glob("usr/src/*")
    script = f'kernel_source_dir={HEADERS}; . ./dkms.conf; $MAKE -j2 RXE_CACHE="$1"'
    build = ["bash", "-c", script, "-", CACHE]
    result = subprocess.run(build, cwd=sources, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert [file.name for file in sources.glob("build/*.ko")] == [f"{module}.ko"]
