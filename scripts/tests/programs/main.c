// SPDX-License-Identifier: GPL-2.0
/* Picks a scenario by name, and gives it options and a way to fail. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "scenario.h"

static struct scenario {
	const char *name;
	scenario_fn *run;
	struct scenario *next;
} *scenarios;

static char **options;
static char current_step[128];

void register_scenario(const char *name, scenario_fn *run)
{
	struct scenario *scenario = malloc(sizeof(*scenario));

	CHECK(scenario);
	*scenario = (struct scenario){ name, run, scenarios };
	scenarios = scenario;
}

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, *current_step ? " [%s]\n" : "%s\n", current_step);
	exit(EXIT_FAILURE);
}

void step(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(current_step, sizeof(current_step), format, arguments);
	va_end(arguments);
}

static const char *find_option(const char *key)
{
	size_t length = strlen(key);

	for (char **word = options; *word; word++)
		if (!strncmp(*word, key, length) && (*word)[length] == '=')
			return *word + length + 1;
	return NULL;
}

const char *option(const char *key)
{
	const char *value = find_option(key);

	if (!value)
		fail("the option %s= is missing", key);
	return value;
}

unsigned long number(const char *key, unsigned long fallback)
{
	const char *value = find_option(key);

	return value ? strtoul(value, NULL, 0) : fallback;
}

void hook(const char *key)
{
	if (system(option(key)))
		fail("the command failed: %s", option(key));
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

long figure(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	char line[256], name[64];
	long value;

	CHECK(file);
	do
		CHECK(fgets(line, sizeof(line), file));
	while (sscanf(line, "%63s %ld", name, &value) != 2 || strcmp(name, key));
	fclose(file);
	return value;
}

static void join_cgroup(const char *folder)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/cgroup.procs", folder);
	CHECK((file = fopen(path, "w")) && fputs("0", file) >= 0 && !fclose(file));
}

static void run(struct scenario *scenario)
{
	struct end a = {}, b = { .peer = &a };

	a.peer = &b;
	setlinebuf(stdout);
	srandom(number("seed", 1));
	if (find_option("cgroup"))
		join_cgroup(option("cgroup"));
	config.mtu = number("mtu", config.mtu);
	config.psn = number("psn", config.psn);
	config.timeout = number("timeout", config.timeout);
	open_end(&a, option("a"), option("a_address"));
	open_end(&b, option("b"), option("b_address"));
	scenario->run(&a, &b);
}

int main(int argc, char **argv)
{
	struct scenario *scenario;

	for (scenario = scenarios; scenario && argc > 1; scenario = scenario->next) {
		if (!strcmp(scenario->name, argv[1])) {
			options = argv + 2;
			run(scenario);
			return EXIT_SUCCESS;
		}
	}

	fprintf(stderr, "usage: %s NAME a=DEVICE a_address=IP b=DEVICE b_address=IP [KEY=VALUE...]\n",
		argv[0]);
	for (scenario = scenarios; scenario; scenario = scenario->next)
		fprintf(stderr, "  %s\n", scenario->name);
	return EXIT_FAILURE;
}
