#include "client/api/name_metrics.h"

#include <stdbool.h>
#include <string.h>

/* Each has four series, and whoever can publish must not be able to swamp the scraper. */
#define MAX_NAMES 1000

static const char *string_at(const json_t *row, const char *key)
{
	return json_string_value(json_object_get(row, key));
}

static json_int_t integer_at(const json_t *row, const char *key)
{
	return json_integer_value(json_object_get(row, key));
}

static void print_family(FILE *out, const char *family, const char *help)
{
	fprintf(out, "# HELP tcopy_%s %s\n# TYPE tcopy_%s gauge\n", family, help, family);
}

static void print_label(FILE *out, const char *label, const char *value)
{
	fprintf(out, "%s=\"", label);
	for (const char *c = value; *c; c++) {
		if (strchr("\\\"\n", *c))
			putc('\\', out);
		putc(*c == '\n' ? 'n' : *c, out);
	}
	putc('"', out);
}

static void print_tier(FILE *out, const json_t *name)
{
	putc(',', out);
	print_label(out, "tier", string_at(name, "tier"));
	fputs("} 1\n", out);
}

static void print_bytes(FILE *out, const json_t *name)
{
	fprintf(out, "} %lld\n", integer_at(name, "bytes"));
}

static void print_readers(FILE *out, const json_t *name)
{
	fprintf(out, "} %lld\n", integer_at(name, "readers"));
}

/* By whole numbers, since the caller's locale may have a decimal comma. */
static void print_idle(FILE *out, const json_t *name)
{
	double idle_s = json_real_value(json_object_get(name, "idle_seconds"));
	long long idle_ms = (long long)(idle_s * 1000 + 0.5);

	fprintf(out, "} %lld.%03lld\n", idle_ms / 1000, idle_ms % 1000);
}

static void print_names(FILE *out, const json_t *names)
{
	static const struct {
		const char *family, *help;
		void (*print_rest)(FILE *out, const json_t *name);
	} gauges[] = {
		{ "name_tier", "1 for the tier that a name is in.", print_tier },
		{ "name_bytes", "In a name's current version.", print_bytes },
		{ "name_readers", "Connections that hold that version.", print_readers },
		{ "name_idle_seconds", "Since it was last used; 0 while it has a reader.",
		  print_idle },
	};
	const json_t *name;
	size_t i;

	for (size_t g = 0; g < sizeof(gauges) / sizeof(*gauges); g++) {
		print_family(out, gauges[g].family, gauges[g].help);
		json_array_foreach(names, i, name) {
			fprintf(out, "tcopy_%s{", gauges[g].family);
			print_label(out, "name", string_at(name, "name"));
			gauges[g].print_rest(out, name);
		}
	}
}

static bool has_policy(const json_t *name)
{
	return strcmp(string_at(name, "evict"), "never") != 0 ||
	       json_is_true(json_object_get(name, "persistent"));
}

static int choose(json_t *chosen, const json_t *names, bool with_policy)
{
	json_t *name;
	size_t i;

	json_array_foreach(names, i, name)
		if (json_array_size(chosen) < MAX_NAMES && has_policy(name) == with_policy &&
		    json_array_append(chosen, name) < 0)
			return -1;
	return 0;
}

static int add(json_t *sums, const char *tier, json_int_t amount)
{
	return json_object_set_new(sums, tier, json_integer(integer_at(sums, tier) + amount));
}

/* Sums a @field of the names in each tier, or with NULL counts them. An empty tier has a 0. */
static int print_sums(FILE *out, const char *family, const char *field, const json_t *names,
                      const json_t *devices)
{
	json_t *sums = json_object();
	const json_t *row;
	const char *tier;
	size_t i;
	int r = 0;

	json_array_foreach(devices, i, row)
		r |= add(sums, string_at(row, "name"), 0);
	r |= add(sums, "disk", 0);
	json_array_foreach(names, i, row)
		r |= add(sums, string_at(row, "tier"), field ? integer_at(row, field) : 1);

	json_object_foreach(sums, tier, row) {
		fprintf(out, "tcopy_%s{", family);
		print_label(out, "tier", tier);
		fprintf(out, "} %lld\n", json_integer_value(row));
	}
	json_decref(sums);
	return r;
}

int name_metrics_print(FILE *out, const json_t *names, const json_t *devices)
{
	json_t *chosen = json_array();
	int r = choose(chosen, names, true);

	r |= choose(chosen, names, false);
	print_family(out, "tier_names", "Names in each tier.");
	r |= print_sums(out, "tier_names", NULL, names, devices);
	print_family(out, "tier_bytes", "In those names' current versions.");
	r |= print_sums(out, "tier_bytes", "bytes", names, devices);
	print_names(out, chosen);
	print_family(out, "names_omitted", "Names that have no metrics of their own.");
	fprintf(out, "tcopy_names_omitted %zu\n", json_array_size(names) - json_array_size(chosen));
	json_decref(chosen);
	return r;
}
