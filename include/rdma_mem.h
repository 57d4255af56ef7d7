/* SPDX-License-Identifier: GPL-2.0 */
/* Memory regions and work requests. */

#ifndef RXE_RDMA_MEM_H
#define RXE_RDMA_MEM_H

#include <linux/hmm.h>
#include <linux/ioport.h>
#include <linux/libnvdimm.h>
#include <linux/memcontrol.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

struct ib_umem *rxe_shim_umem_get(struct ib_device *device, unsigned long addr, size_t size,
				  int access);
void rxe_shim_umem_release(struct ib_umem *umem);
bool rxe_shim_virt_addr_valid(const void *addr);
bool rxe_shim_is_pmem(const void *addr, size_t size);
void rxe_shim_write_back_pmem(void *addr, size_t size);
void rxe_shim_pmem_wmb(void);

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING
void *rxe_shim_hmm_pfn_address(unsigned long hmm_pfn);
void rxe_shim_set_address_dirty(const void *addr);
bool rxe_shim_range_blockable(const struct mmu_notifier_range *range);
void rxe_shim_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq);
bool rxe_shim_interval_read_retry(struct mmu_interval_notifier *notifier, unsigned long seq);
struct mem_cgroup *rxe_shim_get_memcg(struct mm_struct *mm);
void rxe_shim_put_memcg(struct mem_cgroup *memcg);
struct mem_cgroup *rxe_shim_set_active_memcg(struct mem_cgroup *memcg);
#endif

#endif /* RXE_RDMA_MEM_H */
