#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Usage: select.sh TAGS SHARED LIST...
#
# Prints the bindgen options that emit what the LISTs name, take the SHARED
# types from the kernel's bindings, and make every other type in TAGS opaque.

set -eu

tags=$1
shared=$2
shift 2

# Joins the lines of the given files, or of the input, into one regular expression.
any_of() {
	sed -e 's/[[:space:]]*#.*//' -e '/^$/d' "$@" | paste -s -d '|' -
}

wanted=$(any_of "$@")

echo "--allowlist-item $wanted"
echo "--blocklist-type $(any_of "$shared")"
# In groups, because the length of one argument is limited.
cut -d ' ' -f 2 "$tags" | grep -Evx "$wanted" | xargs -n 1000 |
	sed -e 's/ /|/g' -e 's/^/--opaque-type /'
