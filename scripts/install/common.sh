# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What the installer knows of a kernel, and how it speaks. `kdir` must be set.

# shellcheck disable=SC2034,SC2154
project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
series=7.3
source_package=linux-source-$series
source_tarball=/usr/src/$source_package.tar.xz
rustc=${RUSTC:-rustc}
bindgen=${BINDGEN:-bindgen}
metadata_cache=${RXE_CACHE:-${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/rdma-rxe}/metadata
# Where `make install` puts modules, in a kernel's folder of them.
install_folder=updates/rdma-rxe

# say CAUSE CURE...
say() {
	printf 'rdma-rxe: %s\n' "$1"
	(($# == 1)) || printf '  %s\n' "${@:2}"
} >&2

refuse() {
	say "$@"
	exit 1
}

# The value of CONFIG_$1, if it has one.
option() {
	sed -n "s/^CONFIG_$1=//p" "$kdir/include/config/auto.conf"
}

# The kernel's `uname -r`, even if its headers are not installed.
release() {
	local header=$kdir/include/generated/utsrelease.h
	if [[ -f $header ]]; then
		cut -d '"' -f 2 "$header"
	elif [[ $kdir =~ /lib/modules/([^/]+)/build/?$ ]]; then
		echo "${BASH_REMATCH[1]}"
	else
		refuse "$kdir is not a kernel tree that has been built." \
			"Name one with KDIR=, or leave KDIR out to use the running kernel."
	fi
}

# The version of the Debian package that the kernel comes from, if it does.
debian_version() {
	sed -n 's/^#define LINUX_PACKAGE_ID " Debian \(.*\)"$/\1/p' \
		"$kdir/include/generated/package.h" 2>/dev/null || true
}

# The tree to give Kbuild: the kernel's own if it has Rust metadata, or else one
# in the cache, which has a Makefile once it is complete.
build_tree() {
	local key
	if [[ -f $kdir/rust/libkernel.rmeta ]]; then
		echo "$kdir"
	else
		key=$({ realpath "$kdir" && debian_version && cat "$kdir/include/config/auto.conf"; } | sha256sum)
		realpath -m "$metadata_cache/$(release)-${key:0:8}"
	fi
}

# Whether the running kernel loads only signed modules, as it does under Secure Boot.
needs_signatures() {
	grep -qsx Y /sys/module/module/parameters/sig_enforce ||
		grep -qsE '\[(integrity|confidentiality)\]' /sys/kernel/security/lockdown
}

is_ours() {
	grep -qs O "/sys/module/$1/taint"
}

# still_loaded MODULE WHOSE
still_loaded() {
	local users=("/sys/module/$1/holders"/*) unload="sudo modprobe -r $1"
	[[ ! -e ${users[0]} ]] || unload="sudo modprobe -r --remove-holders $1"
	say "$2 $1 is still loaded, and stays in service until it is unloaded." \
		"Stop the programs that use RDMA and run '$unload', or reboot."
}

# Says so if the module $1, which has been installed, is not the one in service.
note_installed() {
	if is_ours "$1"; then
		still_loaded "$1" "an earlier build of"
	elif [[ -d /sys/module/$1 ]]; then
		still_loaded "$1" "the kernel's own C"
	fi
}

# Says so if the module $1, which has been removed, is still in service.
note_removed() {
	! is_ours "$1" || still_loaded "$1" "the Rust"
}

# What DKMS calls the module $1: rdma-rxe, or rdma-rxe-cm for ib_cm.
dkms_name() {
	[[ $1 == rdma_rxe ]] && echo rdma-rxe || echo "rdma-rxe-${1#ib_}"
}
