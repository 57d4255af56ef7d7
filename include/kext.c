// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <linux/sched/isolation.h>

#include "kext.h"

/* Rust's module! has no version field. */
MODULE_VERSION(RDMA_RXE_VERSION);

bool rxe_shim_in_hardirq_or_irqs_off(void)
{
	return in_hardirq() || irqs_disabled();
}

bool rxe_shim_in_interrupt(void)
{
	return in_interrupt();
}

bool rxe_shim_in_user_task(void)
{
	return in_task() && !(current->flags & PF_KTHREAD);
}

/* Bottom halves being off holds off RCU already, but lockdep wants to see the lock. */
void rxe_shim_bh_enter(void)
{
	local_bh_disable();
	rcu_read_lock();
}

void rxe_shim_bh_exit(void)
{
	rcu_read_unlock();
	local_bh_enable();
}

/* rwlock_init() alone would put every lock in the same lockdep class. */
void rxe_shim_rwlock_init(rwlock_t *lock, const char *name, struct lock_class_key *key)
{
	rwlock_init(lock);
	lockdep_set_class_and_name(lock, key, name);
}

void rxe_shim_read_lock(rwlock_t *lock)
{
	read_lock(lock);
}

void rxe_shim_read_unlock(rwlock_t *lock)
{
	read_unlock(lock);
}

void rxe_shim_write_lock(rwlock_t *lock)
{
	write_lock(lock);
}

void rxe_shim_write_unlock(rwlock_t *lock)
{
	write_unlock(lock);
}

/* The kernel's own helper shares a lockdep class with arrays locked with interrupts on. */
void rxe_shim_xa_init_alloc_irq(struct xarray *xa)
{
	xa_init_flags(xa, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);
}

unsigned long rxe_shim_xa_lock_irqsave(struct xarray *xa)
{
	unsigned long flags;

	xa_lock_irqsave(xa, flags);
	return flags;
}

void rxe_shim_xa_unlock_irqrestore(struct xarray *xa, unsigned long flags)
{
	xa_unlock_irqrestore(xa, flags);
}

struct workqueue_struct *rxe_shim_alloc_workqueue(const char *name, unsigned int flags)
{
	return alloc_workqueue("%s", flags, 0, name);
}

u64 __percpu *rxe_shim_alloc_counters(size_t count)
{
	return __alloc_percpu(array_size(count, sizeof(u64)), __alignof__(u64));
}

void rxe_shim_counter_add(u64 __percpu *counter, u64 amount)
{
	__this_cpu_add(*counter, amount);
}

u64 rxe_shim_counter_read(u64 __percpu *counter, unsigned int cpu)
{
	return READ_ONCE(*per_cpu_ptr(counter, cpu));
}

bool rxe_shim_cpu_possible(unsigned int cpu)
{
	return cpu_possible(cpu);
}

bool rxe_shim_cpu_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

unsigned int rxe_shim_next_housekeeping_cpu(void)
{
	return cpumask_next_and_wrap(smp_processor_id(), cpu_online_mask,
				     housekeeping_cpumask(HK_TYPE_DOMAIN));
}
