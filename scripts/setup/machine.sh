# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# The disk of a guest that stands in for a user's machine: a Debian of its own,
# with systemd and the signed kernel, in a cache of its own inside this one.

readme_packages() {
	sed -n '/^sudo apt install .*rustc/,/[^\\]$/p' "$project/README.md"
}

install_machine() {
	local release

	# depmod would take minutes over these in an emulated guest.
	printf 'path-exclude /usr/lib/modules/*/kernel/%s/*\n' sound \
		drivers/{gpu,iio,infiniband/hw,media,net/ethernet,net/wireless,scsi,usb} \
		>"$root/etc/dpkg/dpkg.cfg.d/fewer-modules"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
	mkdir -p "$root/etc/initramfs-tools/conf.d"
	printf 'MODULES=list\nCOMPRESS=gzip\nRESUME=none\n' >"$root/etc/initramfs-tools/conf.d/guest"
	install_packages "$here/machine.packages"
	printf '%s\n' virtio_blk ext4 >"$root/etc/initramfs-tools/modules"
	"${as_root[@]}" update-initramfs -u

	# Exactly what the README asks for, so that the tests find out if it is too little.
	release=$(ls "$root/usr/lib/modules")
	"${as_root[@]}" bash -ec "uname() { echo $release; }
		sudo() { apt-get -y -o APT::Sandbox::User=root --no-install-recommends \"\${@:2}\"; }
		$(readme_packages)"
	"${apt[@]}" clean

	cp "$project/scripts/rig/boot/agent.service" "$root/etc/systemd/system"
	printf '[Match]\nName=eth0\n[Network]\nAddress=192.0.2.1/24\n' >"$root/etc/systemd/network/eth0.network"
	echo '127.0.0.1 localhost machine' >"$root/etc/hosts"
	echo machine >"$root/etc/hostname"
	echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
	"${as_root[@]}" systemctl enable agent systemd-networkd
	"${as_root[@]}" systemctl mask apt-daily{,-upgrade}.timer serial-getty@ttyS0
	cp -L "$root"/{vmlinuz,initrd.img} "$RXE_CACHE"
	make_disk
}

set_up_machine() {
	RXE_CACHE=$RXE_CACHE/machine "$0" machine_disk
}

set_up_machine_disk() {
	step machine "installing a user's Debian (3 minutes)" "$disk" \
		"$(readme_packages && cat "$here"/machine.*)" install_machine
}
