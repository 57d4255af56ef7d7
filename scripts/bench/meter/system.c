// SPDX-License-Identifier: GPL-2.0
/* Namespaces, memory, and what the kernel says of itself. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "meter.h"

#define SERVICE 18516

void enter_namespace(const char *key)
{
	char path[128];
	int fd;

	snprintf(path, sizeof(path), "/run/netns/%s", option(key));
	CHECK((fd = open(path, O_RDONLY)) >= 0);
	CHECK_EQ(setns(fd, CLONE_NEWNET), 0);
	close(fd);
}

struct sockaddr_in server_address(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(SERVICE) };

	CHECK(inet_pton(AF_INET, option("b_address"), &address.sin_addr));
	return address;
}

/* Idle time is measured exactly, whereas busy time is only sampled at each tick. */
double cpu_time(void)
{
	FILE *file = fopen("/proc/stat", "r");
	double idle, waiting;

	CHECK(file);
	CHECK_EQ(fscanf(file, "cpu %*u %*u %*u %lf %lf", &idle, &waiting), 2);
	fclose(file);
	return now() * sysconf(_SC_NPROCESSORS_ONLN) - (idle + waiting) / sysconf(_SC_CLK_TCK);
}

/*
 * Counts down the pages that are free, on a CPU's list or some process's. That
 * misses no allocator, unlike a sum of the kernel's statistics for each.
 */
double kernel_memory(void)
{
	static const char *const others[] = {
		"nr_free_pages", "count:", "nr_anon_pages", "nr_file_pages",
	};
	char line[256], name[64];
	long pages = 0, count;
	FILE *file;

	/* Lets deferred frees happen, and then folds in each CPU's share of the counts. */
	usleep(200 * 1000);
	CHECK(file = fopen("/proc/sys/vm/stat_refresh", "r"));
	fgetc(file);
	fclose(file);

	CHECK(file = fopen("/proc/zoneinfo", "r"));
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "%63s %ld", name, &count) == 2)
			for (size_t i = 0; i < ARRAY_SIZE(others); i++)
				pages -= strcmp(name, others[i]) ? 0 : count;
	fclose(file);
	CHECK(pages);
	return (double)pages * PAGE;
}

void *map_untouched(size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	CHECK_EQ(madvise(start, size, MADV_NOHUGEPAGE), 0);
	return start;
}
