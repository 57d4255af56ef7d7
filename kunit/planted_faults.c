// SPDX-License-Identifier: GPL-2.0
/* Commits the fault that is written to its parameter, to prove that the debug kernel reports it. */

#include <linux/module.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/timer.h>

static DEFINE_SPINLOCK(first);
static DEFINE_SPINLOCK(second);

static void use_after_free(void)
{
	char *memory = kmalloc(64, GFP_KERNEL | __GFP_NOFAIL);

	kfree(memory);
	OPTIMIZER_HIDE_VAR(memory);
	*(volatile char *)memory;
}

static void nest(spinlock_t *outer, spinlock_t *inner)
{
	guard(spinlock)(outer);
	guard(spinlock)(inner);
}

static void lock_inversion(void)
{
	nest(&first, &second);
	nest(&second, &first);
}

static void sleep_in_atomic(void)
{
	guard(spinlock)(&first);
	kfree(kmalloc(64, GFP_KERNEL));
}

static void never(struct timer_list *timer)
{
}

static void live_timer_set_up(void)
{
	static struct timer_list timer;

	timer_setup(&timer, never, 0);
	mod_timer(&timer, jiffies + 3600 * HZ);
	/* The check also stops the timer. */
	timer_setup(&timer, never, 0);
}

/* Several, because a stale word somewhere may happen to point at one. */
static void leak(void)
{
	for (int i = 0; i < 16; i++) {
		void *memory = kzalloc(777, GFP_KERNEL);

		barrier_data(memory);
	}
}

static int commit(const char *name, const struct kernel_param *parameter)
{
	static const char *const names[] = {
		"use_after_free", "lock_inversion", "sleep_in_atomic", "live_timer_set_up", "leak",
	};
	static void (*const faults[])(void) = {
		use_after_free, lock_inversion, sleep_in_atomic, live_timer_set_up, leak,
	};
	int index = sysfs_match_string(names, name);

	if (index < 0)
		return index;
	faults[index]();
	return 0;
}

module_param_call(fault, commit, NULL, NULL, 0200);
MODULE_DESCRIPTION("Faults for the debug kernel to find");
MODULE_LICENSE("GPL");
