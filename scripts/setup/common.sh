# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Where things are, and how to enter the Debian root.

project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
RXE_CACHE=$(realpath -m "${RXE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-rxe}")
RXE_OUT=$(realpath -m "${RXE_OUT:-$project/build}")
export RXE_CACHE RXE_OUT
root=$RXE_CACHE/root

die() {
	printf '%s\n' "$@" >&2
	exit 1
}

# The command that runs its arguments as root in the Debian root. More options
# of bwrap may come first.
enter=(
	bwrap --die-with-parent --unshare-pid
	--bind "$root" / --dev /dev --proc /proc --tmpfs /run --bind /tmp /tmp
	--dev-bind-try /dev/kvm /dev/kvm
	--ro-bind-try /etc/resolv.conf /etc/resolv.conf
	--ro-bind-try /etc/hosts /etc/hosts
	--bind "$project" "$project" --bind "$RXE_CACHE" "$RXE_CACHE"
	--setenv PATH "$project/scripts/setup/bin:/usr/sbin:/usr/bin:/opt/pip/bin"
	--setenv HOME /root --setenv LC_ALL C.UTF-8 --unsetenv TMPDIR
	# Kbuild would obey the flags and variables of a make that called us.
	--unsetenv MAKEFLAGS --unsetenv MFLAGS --unsetenv MAKELEVEL
	# make names its pipe after its PID, which another entry's make may have too.
	--setenv MAKE_TMPDIR /run
	--chdir "$project"
)
if ((EUID == 0)); then
	enter+=(--cap-add ALL)
else
	enter+=(--unshare-user --uid 0 --gid 0)
fi

# pip and cargo trust what the host trusts.
certificates=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
if [[ -f $certificates ]]; then
	enter+=(--ro-bind "$certificates" /run/host-ca.crt)
	for variable in SSL_CERT_FILE PIP_CERT CARGO_HTTP_CAINFO; do
		enter+=(--setenv "$variable" /run/host-ca.crt)
	done
fi
