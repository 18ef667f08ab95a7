#include "client/ctl/names.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "client/ctl/tables.h"

json_t *names_find(const json_t *names, const char *name)
{
	json_t *row;
	size_t i;

	json_array_foreach(names, i, row)
		if (strcmp(string_at(row, "name"), name) == 0)
			return row;
	return NULL;
}

/* "disk", or during a move "disk>cuda:0 45%". */
static void add_tier(struct columns *columns, const json_t *name)
{
	const char *destination = string_at(name, "moving_to");
	double n_bytes = (double)integer_at(name, "bytes");
	double fraction = n_bytes > 0 ? (double)integer_at(name, "moved_bytes") / n_bytes : 0;

	if (*destination)
		columns_add(columns, "%s>%s %d%%", string_at(name, "tier"), destination,
		            (int)(fraction * 100));
	else
		columns_add(columns, "%s", string_at(name, "tier"));
}

/* In the largest unit of which there are two. */
static void add_idle(struct columns *columns, const json_t *name)
{
	static const struct {
		char letter;
		int n_seconds;
	} units[] = { { 'd', 86400 }, { 'h', 3600 }, { 'm', 60 }, { 's', 1 } };
	long long idle_s = (long long)json_number_value(json_object_get(name, "idle_seconds"));
	size_t unit = 0;

	while (unit + 1 < ARRAY_SIZE(units) && idle_s / units[unit].n_seconds < 2)
		unit++;
	if (integer_at(name, "readers") > 0)
		columns_add(columns, "-");
	else
		columns_add(columns, "%lld%c", idle_s / units[unit].n_seconds, units[unit].letter);
}

static void add_source(struct columns *columns, const json_t *source)
{
	const char *path = string_at(source, "path");

	if (json_object_get(source, "machine"))
		columns_add(columns, "%s, version %lld", string_at(source, "machine"),
		            integer_at(source, "version"));
	else
		columns_add(columns, "%s", *path ? path : "-");
}

static void print_rows(const json_t *names, const char *alignments, bool has_origin)
{
	struct columns columns = columns_start(
		alignments, (const char *[]){ "NAME", "VERSION", "SIZE", "TIER", "READERS", "IDLE",
	                                      "EVICT", "PERSISTENT", "OWNER", "SOURCE" });
	const json_t *name;
	size_t i;

	json_array_foreach(names, i, name) {
		columns_add(&columns, "%s", string_at(name, "name"));
		columns_add(&columns, "%lld", integer_at(name, "version"));
		add_size(&columns, name, "bytes");
		add_tier(&columns, name);
		columns_add(&columns, "%lld", integer_at(name, "readers"));
		add_idle(&columns, name);
		columns_add(&columns, "%s", string_at(name, "evict"));
		columns_add(&columns, "%s",
		            json_is_true(json_object_get(name, "persistent")) ? "yes" : "no");
		if (has_origin) {
			columns_add(&columns, "%lld", integer_at(name, "owner"));
			add_source(&columns, json_object_get(name, "source"));
		}
	}
	columns_finish(&columns);
}

void print_name_tiers(const json_t *names)
{
	print_rows(names, "lrrlrrll", false);
}

void print_names_long(const json_t *names)
{
	print_rows(names, "lrrlrrllrl", true);
}

void print_tiers(const json_t *names)
{
	struct columns columns = columns_start("lrr", (const char *[]){ "TIER", "NAMES", "SIZE" });
	json_t *sums = json_object();
	const json_t *name, *sum;
	const char *tier;
	size_t i;

	json_array_foreach(names, i, name) {
		tier = string_at(name, "tier");
		sum = json_object_get(sums, tier);
		json_object_set_new(
			sums, tier,
			json_pack("{sI sI}", "names", integer_at(sum, "names") + 1, "bytes",
		                  integer_at(sum, "bytes") + integer_at(name, "bytes")));
	}
	json_object_foreach(sums, tier, sum) {
		columns_add(&columns, "%s", tier);
		columns_add(&columns, "%lld", integer_at(sum, "names"));
		add_size(&columns, sum, "bytes");
	}
	json_decref(sums);
	columns_finish(&columns);
}

void print_disk_and_moves(const json_t *status)
{
	const json_t *disk = json_object_get(status, "disk");
	const json_t *moves = json_object_get(status, "moves");

	if (json_is_object(disk))
		printf("disk      %s of %s\n", size_phrase(integer_at(disk, "bytes_used")).chars,
		       size_phrase(integer_at(disk, "bytes_limit")).chars);
	else
		puts("disk      none: the daemon has no --state-dir");
	printf("moves     %lld to cpu, %lld to disk, %lld back, %lld dropped, %lld failed\n",
	       integer_at(moves, "to_cpu"), integer_at(moves, "to_disk"), integer_at(moves, "home"),
	       integer_at(moves, "dropped"), integer_at(moves, "failed"));
}
