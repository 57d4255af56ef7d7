// SPDX-License-Identifier: GPL-2.0
/* Regions that are paged on demand follow the address space. */

#include <fcntl.h>
#include <sys/mman.h>

#include "scenario.h"

#define HUGE_PAGE (2 * MIB)
#define SIZE (16 * PAGE)

/* Maps memory without touching it, so that the driver has to fault it in. */
static uint8_t *map(void *at, size_t size, int flags, int fd)
{
	void *start = mmap(at, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	CHECK(start != MAP_FAILED);
	return start;
}

static uint8_t *map_untouched(size_t size)
{
	return map(NULL, size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void write_and_check(struct end *a, size_t remote, size_t length, unsigned int seed)
{
	fill(a->buffer, length, seed);
	perform(a, SUCCESS, RDMA_WRITE, .remote = remote, .length = length);
	check_filled(a->peer->buffer + remote, length, seed);
}

/* Each operation lands on pages that nothing has touched, and crosses into the next. */
static void cross_pages(struct end *a, struct end *b)
{
	size_t length = 2 * PAGE + 777, skew = PAGE - 13;

	connect_pair(a, b);
	fill(a->buffer + 5, length, 1);

	step("WRITE");
	perform(a, SUCCESS, RDMA_WRITE, .local = 5, .remote = skew, .length = length);
	check_filled(b->buffer + skew, length, 1);

	step("READ");
	perform(a, SUCCESS, RDMA_READ, .local = 4 * PAGE + 999, .remote = skew, .length = length);
	check_filled(a->buffer + 4 * PAGE + 999, length, 1);

	step("SEND");
	post_receive(b, 1, 4 * PAGE + skew, length);
	perform(a, SUCCESS, SEND, .local = 5, .length = length);
	expect(b->recv_cq, 1, IBV_WC_SUCCESS);
	check_filled(b->buffer + 4 * PAGE + skew, length, 1);

	step("atomics");
	perform(a, SUCCESS, ATOMIC_FETCH_AND_ADD, .local = 9 * PAGE, .remote = 9 * PAGE + 8,
		.operand = 3);
	perform(a, SUCCESS, ATOMIC_WRITE, .remote = 10 * PAGE + 8, .operand = 4);
	CHECK_EQ(*(uint64_t *)(b->buffer + 9 * PAGE + 8), 3);
	CHECK_EQ(*(uint64_t *)(b->buffer + 10 * PAGE + 8), 4);
}

SCENARIO(odp_unaligned)
{
	use_memory(a, map_untouched(SIZE), SIZE, ON_DEMAND);
	use_memory(b, map_untouched(SIZE), SIZE, ON_DEMAND);
	cross_pages(a, b);
}

SCENARIO(odp_implicit)
{
	use_memory(a, NULL, SIZE_MAX, ON_DEMAND);
	use_memory(b, NULL, SIZE_MAX, ON_DEMAND);
	a->buffer = map_untouched(SIZE);
	b->buffer = map_untouched(256 * MIB);
	cross_pages(a, b);

	step("far apart");
	for (size_t offset = 32 * MIB; offset < 256 * MIB; offset += 32 * MIB)
		write_and_check(a, offset - 100, PAGE, offset / MIB);

	step("unmapped");
	CHECK_EQ(munmap(b->buffer, PAGE), 0);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .length = 8);
}

SCENARIO(odp_munmap)
{
	use_memory(b, map_untouched(SIZE), SIZE, ON_DEMAND);
	connect_pair(a, b);
	write_and_check(a, 0, SIZE, 1);

	step("replaced");
	map(b->buffer + PAGE, PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
	write_and_check(a, 0, SIZE, 2);

	step("unmapped");
	CHECK_EQ(munmap(b->buffer + PAGE, PAGE), 0);
	write_and_check(a, 2 * PAGE, PAGE, 3);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .remote = PAGE, .length = 8);
}

SCENARIO(odp_second_huge_page)
{
	use_memory(b, map(NULL, 2 * HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1),
		   2 * HUGE_PAGE, ON_DEMAND | IBV_ACCESS_HUGETLB);
	connect_pair(a, b);
	write_and_check(a, HUGE_PAGE - PAGE, 4 * PAGE, 1);

	CHECK_EQ(munmap(b->buffer + HUGE_PAGE, HUGE_PAGE), 0);
	write_and_check(a, 0, PAGE, 2);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .remote = HUGE_PAGE + 2 * PAGE, .length = 8);
}

/* What is written reaches the disk under `folder`, also after a writeback has cleaned it. */
SCENARIO(odp_file)
{
	int fd = open(option("folder"), O_TMPFILE | O_RDWR, 0600);

	CHECK(fd >= 0);
	CHECK_EQ(ftruncate(fd, SIZE), 0);
	use_memory(b, map(NULL, SIZE, MAP_SHARED, fd), SIZE, ON_DEMAND);
	connect_pair(a, b);
	write_and_check(a, 0, SIZE, 1);
	CHECK_EQ(fsync(fd), 0);
	fill(a->buffer, SIZE, 2);
	perform(a, SUCCESS, RDMA_WRITE, .length = SIZE);

	CHECK_EQ(munmap(b->buffer, SIZE), 0);
	perform(a, REM_ACCESS_ERR, RDMA_WRITE, .length = 8);
	CHECK_EQ(fsync(fd), 0);
	CHECK_EQ(posix_fadvise(fd, 0, SIZE, POSIX_FADV_DONTNEED), 0);
	CHECK_EQ(pread(fd, a->buffer + SIZE, SIZE, 0), SIZE);
	check_filled(a->buffer + SIZE, SIZE, 2);
}
