# SPDX-License-Identifier: GPL-2.0
#
# Usage: awk -f layout.awk TAGS SHARED BINDINGS
#
# Prints a C file that pairs each size, alignment and field offset in BINDINGS,
# written as a Rust expression, with the value that the C compiler gives it.

BEGIN {
	# bindgen appends an underscore to a name that Rust reserves.
	reserved = "^(abstract|alignof|as|async|await|become|box|crate|dyn|final|fn|gen|impl|in|" \
		"let|loop|macro|match|mod|move|mut|offsetof|override|priv|proc|pub|pure|ref|self|" \
		"str|super|trait|try|type|typeof|unsafe|unsized|use|virtual|where|yield|bool|" \
		"[uif](8|16|32|64|128|size))_$"
	# Members that bindgen invents, and that C therefore cannot name.
	invented = "^(_bitfield_|_bindgen_|__bindgen_padding_|bindgen_union_field$|_address$)"
}

FILENAME == ARGV[1] { c_name[$2] = $0; next }

FILENAME == ARGV[2] { if ($1 in c_name) types[++type_count] = $1; next }

/^pub (struct|union) [A-Za-z0-9_]+ \{/ {
	type = $3
	if (type !~ /_bindgen_ty_/)
		types[++type_count] = type
	next
}

/^}/ { type = "" }

# A type that the headers only declare.
type != "" && !(type in c_name) && / _(unused|address): / { incomplete[type] = 1 }

type != "" && $1 == "pub" {
	field = $2
	sub(/:$/, "", field)
	fields[type, ++field_count[type]] = field
	last = field
}

# A member whose type has no name in C is checked through its parent.
type != "" && match($0, /[A-Za-z0-9_]+__bindgen_ty_[0-9]+/) {
	inner = substr($0, RSTART, RLENGTH)
	if ($0 !~ /\*(mut|const) |ArrayField/) {
		inner_type[type, last] = inner
		subscript[type, last] = $0 ~ /\[/ ? "[0]" : ""
	}
}

function pair(rust, c) {
	printf "\tPAIR(\"%s\", %s);\n", rust, c
}

# Pairs the fields of `type`, which lies at `rust_base` or `c_path` within `outer`.
function pair_fields(outer, type, rust_base, c_path,    i, field, rust, c) {
	for (i = 1; i <= field_count[type]; i++) {
		field = fields[type, i]
		if (field ~ invented)
			continue
		rust = rust_base "core::mem::offset_of!(" type ", " field ")"
		c = c_path
		if (field !~ /^__bindgen_anon_/) {
			c = c (field ~ reserved ? substr(field, 1, length(field) - 1) : field)
			pair(rust, "offsetof(" outer ", " c ")")
			c = c subscript[type, field] "."
		}
		if ((type, field) in inner_type)
			pair_fields(outer, inner_type[type, field], rust " + ", c)
	}
}

END {
	print "#include \"bindings.h\""
	print "#define PAIR(rust, c) asm volatile(\"\\n.ascii \\\"->\" rust \" == %0\\\"\" : : \"i\"(c))"
	print "void layout(void)\n{"
	for (t = 1; t <= type_count; t++) {
		type = types[t]
		if (type in incomplete)
			continue
		outer = type in c_name ? c_name[type] : type
		pair("size_of::<" type ">()", "sizeof(" outer ")")
		pair("align_of::<" type ">()", "_Alignof(" outer ")")
		pair_fields(outer, type, "", "")
	}
	print "}"
}
