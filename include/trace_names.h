/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Names for the values of an enum, in a trace.
 *
 * A list takes two macros, one for its last entry and one for the others. Give it
 * to TRACE_DEFINE_NAMES(), so that perf learns the numbers, and to show_name().
 */

#ifndef RXE_TRACE_NAMES_H
#define RXE_TRACE_NAMES_H

#define TRACE_NAME_VALUE(prefix, name)	TRACE_DEFINE_ENUM(prefix##name);
#define TRACE_NAME_NEXT(prefix, name)	{ prefix##name, #name },
#define TRACE_NAME_LAST(prefix, name)	{ prefix##name, #name }

#define TRACE_DEFINE_NAMES(list)	list(TRACE_NAME_VALUE, TRACE_NAME_VALUE)
#define TRACE_NAMES(list)		list(TRACE_NAME_NEXT, TRACE_NAME_LAST)
#define show_name(value, list)		__print_symbolic(value, TRACE_NAMES(list))

#endif /* RXE_TRACE_NAMES_H */
