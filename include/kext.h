/* SPDX-License-Identifier: GPL-2.0 */
/* Core kernel facilities that the kernel crate does not wrap. */

#ifndef RXE_KEXT_H
#define RXE_KEXT_H

#include <linux/crc32.h>
#include <linux/hrtimer.h>
#include <linux/moduleparam.h>
#include <linux/percpu.h>
#include <linux/random.h>
#include <linux/rcupdate.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

bool rxe_shim_in_hardirq_or_irqs_off(void);
bool rxe_shim_in_interrupt(void);
bool rxe_shim_in_user_task(void);
void rxe_shim_bh_enter(void);
void rxe_shim_bh_exit(void);

void rxe_shim_rwlock_init(rwlock_t *lock, const char *name, struct lock_class_key *key);
void rxe_shim_read_lock(rwlock_t *lock);
void rxe_shim_read_unlock(rwlock_t *lock);
void rxe_shim_write_lock(rwlock_t *lock);
void rxe_shim_write_unlock(rwlock_t *lock);

void rxe_shim_xa_init_alloc_irq(struct xarray *xa);
unsigned long rxe_shim_xa_lock_irqsave(struct xarray *xa);
void rxe_shim_xa_unlock_irqrestore(struct xarray *xa, unsigned long flags);

struct workqueue_struct *rxe_shim_alloc_workqueue(const char *name, unsigned int flags);

u64 __percpu *rxe_shim_alloc_counters(size_t count);
void rxe_shim_counter_add(u64 __percpu *counter, u64 amount);
u64 rxe_shim_counter_read(u64 __percpu *counter, unsigned int cpu);
bool rxe_shim_cpu_possible(unsigned int cpu);
bool rxe_shim_cpu_online(unsigned int cpu);
unsigned int rxe_shim_next_housekeeping_cpu(void);

#endif /* RXE_KEXT_H */
