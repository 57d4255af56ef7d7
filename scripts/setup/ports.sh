# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
#
# Another architecture and another compiler. Their builds have locks of their
# own, since nothing else has to wait for them.

# Nothing is configured, so no arm64 program has to run.
make_arm64_initramfs() {
	local top=$RXE_CACHE/arm64-root
	rm -rf "$top"
	"${as_root[@]}" mmdebstrap --mode=chrootless --skip=check/chrootless --variant=extract \
		--architectures=arm64 --aptopt='APT::Sandbox::User "root"' \
		--include=busybox,ibverbs-providers,iproute2,libgcc-s1,rdmacm-utils "$suite" "$top"
	rm -rf "${top:?}"/{usr/share,var}
	ln -sfn usr/lib "$top/lib"
	(cd "$top" && find . | "${enter[@]}" cpio -o -H newc -D "$top") >"$1"
	rm -rf "$top"
}

set_up_arm64() {
	local kernel=$RXE_CACHE/kernel-arm64
	packages_step arm64 "a compiler and QEMU for arm64"
	source_step
	local lock=$kernel.lock
	step arm64-kernel "building an arm64 kernel (5 minutes on two cores)" "$kernel/vmlinux" \
		"$(kernel_options arm64)" \
		build_kernel arm64 "Image modules" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
	step arm64-initramfs "fetching arm64 programs" "$kernel/initrd" \
		"$(declare -f make_arm64_initramfs)" make_arm64_initramfs "$kernel/initrd"
}

# Beside the root's own, which the other kernels need.
unpack_newest_rustc() {
	local top=$1 package
	rm -rf "$top" "$RXE_CACHE/kernel-newest"
	mkdir -p "$top/partial"
	"${apt[@]}" install --download-only -o Dir::Cache::archives="$top" -t "$suite-backports" rustc rust-src
	for package in "$top"/*.deb; do
		"${enter[@]}" dpkg-deb -x "$package" "$top"
		rm "$package"
	done
	cat >"$top/rustc" <<-END
		#!/bin/sh
		LD_LIBRARY_PATH=$top/usr/lib:$top/usr/lib/x86_64-linux-gnu exec $top/usr/bin/rustc "\$@"
	END
	chmod +x "$top/rustc"
}

set_up_newest() {
	local top=$RXE_CACHE/rustc-newest version
	source_step
	"${apt[@]}" -qq update
	version=$("${enter[@]}" apt-cache madison rustc | grep "$suite-backports")
	local lock=$top.lock
	step newest-rustc "fetching the newest rustc of $suite-backports" "$top/rustc" "$version" \
		unpack_newest_rustc "$top"
	step newest-kernel "preparing a kernel tree with it (2 minutes)" \
		"$RXE_CACHE/kernel-newest/rust/libkernel.rmeta" "$version $(kernel_options newest)" \
		build_kernel newest modules_prepare RUSTC="$top/rustc"
}
