/* SPDX-License-Identifier: GPL-2.0 */
/* Has the debug kernel fail one allocation or user copy of this thread's. */
#ifndef FAIL_NTH_H
#define FAIL_NTH_H

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static inline int fail_nth_file(void)
{
	static int file = -1;

	if (file < 0 && (file = open("/proc/thread-self/fail-nth", O_RDWR)) < 0)
		err(1, "fail-nth");
	return file;
}

static inline void fail_nth(unsigned int n)
{
	char text[16];

	if (pwrite(fail_nth_file(), text, sprintf(text, "%u", n), 0) < 0)
		err(1, "fail-nth");
}

/* Says whether the failure has come, and calls it off if not. Keeps errno. */
static inline bool failure_came(void)
{
	int error = errno;
	char left = 0;
	/* The failure may hit either call, and is then over as well. */
	bool came = pread(fail_nth_file(), &left, 1, 0) == 1 && left == '0';

	if (pwrite(fail_nth_file(), "0", 1, 0) < 0 && errno != EFAULT)
		err(1, "fail-nth");
	errno = error;
	return came;
}

#endif
