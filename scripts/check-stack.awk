# SPDX-License-Identifier: GPL-2.0
#
# The body of check-stack, which reads a disassembly. A function is known by its place.

function number(text,    value, i) {
	if (!sub(/^0x/, "", text))
		return text + 0
	for (i = 1; i <= length(text); i++)
		value = value * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
	return value
}

# The number that follows the first match of `prefix`.
function after(prefix) {
	match($0, prefix "(0x[0-9a-f]+|[0-9]+)")
	operand = substr($0, RSTART, RLENGTH)
	sub(prefix, "", operand)
	return number(operand)
}

function deepest(place,    i, callee, depth, most) {
	if (place in chain)
		return chain[place]
	chain[place] = 0
	for (i = 1; i <= calls[place]; i++) {
		callee = target[place, i]
		if (callee in place_of)
			callee = place_of[callee]
		if (callee in name && (depth = deepest(callee)) > most) {
			most = depth
			next_in_chain[place] = callee
		}
	}
	return chain[place] = frame[place] + most
}

function refuse(why) {
	printf "%s: %s\n", module, why >"/dev/stderr"
	status = 1
}

/^Disassembly of section/ { section = $4; sub(/:$/, "", section); next }

/^[0-9a-f]+ <.*>:$/ {
	here = section "+" number("0x" $1)
	name[here] = substr($0, length($1) + 3, length($0) - length($1) - 4)
	place_of[name[here]] = here
	order[++functions] = here
	next
}

# A call that the linker has yet to fill in: by name, or by an offset into a section.
$2 ~ /^R_(X86_64_PLT32|AARCH64_(CALL|JUMP)26)$/ {
	callee = $0
	sub(/^[^R]*R_[A-Z0-9_]+[ \t]+/, "", callee)
	offset = callee ~ /\+0x[0-9a-f]+$/ ? after("\\+") : callee ~ /-0x4$/ ? -4 : 0
	sub(/[-+]0x[0-9a-f]+$/, "", callee)
	if (callee ~ /^\./)
		callee = callee "+" (offset + ($2 ~ /X86/ ? 4 : 0))
	target[here, calls[here]] = callee
	next
}

$2 ~ /^(callq?|j[a-z]+|bl?)$/ && $3 ~ /^(0x)?[0-9a-f]+$/ {
	sub(/^(0x)?/, "0x", $3)
	target[here, ++calls[here]] = section "+" number($3)
}

$2 ~ /^pushq?$/ { frame[here] += 8 }
# To save three bytes, GCC takes 128 by adding -128, and gives them back by subtracting that.
/\$0xffffffffffffff80, ?%rsp/ { frame[here] += $2 ~ /^add/ ? 128 : 0; next }
$2 ~ /^subq?$/ && /\$(0x)?[0-9a-f]+, ?%rsp/ { frame[here] += after("\\$") }
$2 ~ /^st[rp]$/ && /\[sp, #-[0-9a-fx]+\]!/ { frame[here] += after("#-") }
$2 == "sub" && /sp, sp, #/ { frame[here] += after("#") * (/lsl #12/ ? 4096 : 1) }
$2 ~ /^subq?$/ && /(%r[a-z0-9]+, ?%rsp|sp, sp, x)/ { refuse(name[here] " has a frame of no fixed size") }

END {
	if (!functions) {
		printf "%s: no code found\n", module >"/dev/stderr"
		exit 2
	}
	for (n = 1; n <= functions; n++) {
		# The return address.
		if ((frame[order[n]] += 8) > max_frame)
			refuse(name[order[n]] " has a frame of " frame[order[n]] " bytes")
		if (frame[order[n]] > largest)
			largest = frame[order[n]]
	}
	for (n = 1; n <= functions; n++) {
		# Where a cycle is cut depends on where the walk starts.
		split("", chain)
		split("", next_in_chain)
		if (deepest(order[n]) > longest) {
			longest = chain[order[n]]
			path = ""
			for (step = order[n]; step != ""; step = next_in_chain[step])
				path = path sprintf("\n%8d %s", frame[step], name[step])
		}
	}
	if (longest > max_chain)
		refuse("a chain of calls takes " longest " bytes:" path)
	printf "%s: the largest frame takes %d bytes, and the deepest chain %d\n", module, largest, longest
	exit status
}
