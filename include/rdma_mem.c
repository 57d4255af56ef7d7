// SPDX-License-Identifier: GPL-2.0

#include "rdma_mem.h"

struct ib_umem *rxe_shim_umem_get(struct ib_device *device, unsigned long addr, size_t size,
				  int access)
{
	return ib_umem_get_va(device, addr, size, access);
}

void rxe_shim_umem_release(struct ib_umem *umem)
{
	ib_umem_release(umem);
}

bool rxe_shim_virt_addr_valid(const void *addr)
{
	return virt_addr_valid(addr);
}

bool rxe_shim_is_pmem(const void *addr, size_t size)
{
	return region_intersects(__pa(addr), size, IORESOURCE_MEM,
				 IORES_DESC_PERSISTENT_MEMORY) == REGION_INTERSECTS;
}

void rxe_shim_write_back_pmem(void *addr, size_t size)
{
	arch_wb_cache_pmem(addr, size);
}

void rxe_shim_pmem_wmb(void)
{
	pmem_wmb();
}

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING
void *rxe_shim_hmm_pfn_address(unsigned long hmm_pfn)
{
	return page_address(hmm_pfn_to_page(hmm_pfn));
}

void rxe_shim_set_address_dirty(const void *addr)
{
	folio_mark_dirty(virt_to_folio(addr));
}

bool rxe_shim_range_blockable(const struct mmu_notifier_range *range)
{
	return mmu_notifier_range_blockable(range);
}

void rxe_shim_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

bool rxe_shim_interval_read_retry(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	return mmu_interval_read_retry(notifier, seq);
}

struct mem_cgroup *rxe_shim_get_memcg(struct mm_struct *mm)
{
	return get_mem_cgroup_from_mm(mm);
}

void rxe_shim_put_memcg(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}

struct mem_cgroup *rxe_shim_set_active_memcg(struct mem_cgroup *memcg)
{
	return set_active_memcg(memcg);
}
#endif
