# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Debian's own kernel, laid out as the rig expects of a tree that it has built.

stock=$RXE_CACHE/kernel-stock

# What the guests need to mount their disk and their shares, and to see a cable.
boot_modules=(virtio_blk virtio_net ext4 configfs 9p 9pnet_virtio)

# Debian has thousands, and depmod reads them all whenever a guest changes driver.
guest_modules='^kernel/(drivers/(infiniband/(core|sw|ulp)/|nvme/|block/(loop|null_blk)'
guest_modules+='|net/(dummy|macvlan|tun|veth|vxlan|bonding))|fs/(nfs|overlayfs)'
guest_modules+='|net/(8021q|bridge/bridge|netfilter/nft?_|rds|sched/|sunrpc))'

# add_module PLACE: unpacks a module and, before it in modules.order, those it needs.
add_module() {
	local file=$stock/$1 needed
	[[ ! -f $file ]] || return 0
	mkdir -p "${file%/*}"
	"${enter[@]}" xz -dc "$packaged/kernel/$1.xz" >"$file"
	for needed in $(grep -az -m 1 ^depends= "$file" | tr ',\0' ' \n' | cut -d = -f 2); do
		add_named_module "$needed"
	done
	echo "$1" >>"$stock/modules.order"
}

add_named_module() {
	add_module "$(grep "/${1//[-_]/[-_]}\.ko$" "$packaged/modules.order" | cut -d / -f 2-)"
}

# The initramfs takes the modules that have been added so far.
make_initramfs() {
	local top=$stock/initramfs module number=100
	mkdir -p "$top"/{modules,root}
	cp "$stock/unpacked/usr/bin/busybox" "$top"
	cp "$project/scripts/rig/boot/initramfs-init" "$top/init"
	while read -r module; do
		cp "$stock/$module" "$top/modules/$((number++)).ko"
	done <"$stock/modules.order"
	(cd "$top" && find . | "${enter[@]}" cpio -o -H newc -D "$top") >"$stock/initrd"
	rm -r "$top"
}

# The signed image comes days after its source, so the unsigned one is used.
make_stock_kernel() {
	local version=$1 release package packaged module tree

	"${apt[@]}" update
	release=$("${enter[@]}" apt-cache show "linux-headers-${source_package##*-}*-amd64" |
		awk -v version="$version" '$1 == "Package:" { name = $2 } $0 == "Version: " version { print name }' |
		sed -nE 's/^linux-headers-([^-]*-amd64)$/\1/p')
	[[ $release ]] || die "Debian no longer has the kernel of $source_package $version." \
		"Delete $RXE_CACHE to start again with a newer one."
	"${apt[@]}" install --no-upgrade "linux-headers-$release"

	rm -rf "$stock"
	mkdir -p "$stock"/{unpacked,arch/x86/boot,include/config}
	"${enter[@]}" env -C "$stock/unpacked" apt-get -o APT::Sandbox::User=root download \
		busybox-static linux-{base,binary-unsigned,modules}-"$release"
	for package in "$stock"/unpacked/*.deb; do
		"${enter[@]}" dpkg-deb -x "$package" "$stock/unpacked"
	done

	packaged=$stock/unpacked/usr/lib/modules/$release
	echo "$release" >"$stock/include/config/kernel.release"
	cp "$packaged"/modules.builtin* "$stock"
	cp "$packaged"/vmlinuz* "$stock/arch/x86/boot/bzImage"
	for module in "${boot_modules[@]}"; do
		add_named_module "$module"
	done
	make_initramfs
	grep -E "$guest_modules" "$packaged/modules.order" | while read -r module; do
		add_module "${module#kernel/}"
	done
	rm -r "$stock/unpacked"

	# As make does for a user.
	local installer=("${enter[@]}" env RXE_CACHE="$stock.cache")
	"${installer[@]}" scripts/install/check "/lib/modules/$release/build"
	tree=$("${installer[@]}" scripts/install/prepare "/lib/modules/$release/build")
	echo "include $tree/Makefile" >"$stock/Makefile"
}

set_up_stock() {
	local version
	disk_step
	# shellcheck disable=SC2016
	version=$("${enter[@]}" dpkg-query -W -f '${Version}' "$source_package")
	step stock-kernel "fetching Debian's kernel and preparing its Rust metadata (1 minute)" \
		"$stock/Makefile" "$version ${boot_modules[*]} $guest_modules" make_stock_kernel "$version"
}
