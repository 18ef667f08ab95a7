/* The command channels. Writers keep only counts, so a rate takes two looks. */
#include "client/ctl/channels.h"

#include <stdio.h>
#include <sys/param.h>

#include "client/ctl/clock.h"
#include "client/ctl/command.h"
#include "client/ctl/report.h"
#include "client/ctl/tables.h"

#define DEFAULT_INTERVAL_S 0.5

static void add_rate(json_t *channel, const json_t *before, const char *key, const char *rate_key,
                     double span_s)
{
	double difference = (double)integer_at(channel, key) - (double)integer_at(before, key);

	json_object_set_new(channel, rate_key,
	                    before && difference >= 0 ? json_real(difference / span_s)
	                                              : json_null());
}

/* Both reports are in the order of their ids. */
void channels_add_rates(json_t *channels, const json_t *before, double span_s)
{
	json_t *channel;
	size_t i, j = 0;

	json_array_foreach(channels, i, channel) {
		long long id = integer_at(channel, "id");
		const json_t *same;

		while ((same = json_array_get(before, j)) && integer_at(same, "id") < id)
			j++;
		if (integer_at(same, "id") != id)
			same = NULL;
		add_rate(channel, same, "frames", "frames_per_second", span_s);
		add_rate(channel, same, "bytes", "bytes_per_second", span_s);
		add_rate(channel, same, "dropped", "dropped_per_second", span_s);
	}
}

static void add_rates(struct columns *columns, const json_t *channel)
{
	const json_t *frames = json_object_get(channel, "frames_per_second");
	double n_bytes = json_real_value(json_object_get(channel, "bytes_per_second"));

	if (json_is_real(frames)) {
		columns_add(columns, "%.1f", json_real_value(frames));
		columns_add(columns, "%s/s", size_phrase((uint64_t)MIN(n_bytes, 1e18)).chars);
	} else {
		columns_add(columns, "-");
		columns_add(columns, "-");
	}
}

static void add_writer(struct columns *columns, const json_t *channel)
{
	const json_t *writer = json_object_get(channel, "writer");

	if (json_is_true(json_object_get(channel, "closed")))
		columns_add(columns, "closed");
	else if (json_is_object(writer))
		columns_add(columns, "%lld (%s)", integer_at(writer, "pid"),
		            string_at(writer, "command"));
	else
		columns_add(columns, "died");
}

static long long find_largest_lag(const json_t *readers)
{
	const json_t *reader;
	long long lag = 0;
	size_t i;

	json_array_foreach(readers, i, reader)
		lag = MAX(lag, integer_at(reader, "lag"));
	return lag;
}

void print_channels(const json_t *channels)
{
	struct columns columns = columns_start(
		"llrlrrrrrrl",
		(const char *[]){ "CHANNEL", "DEVICE", "SLOTS", "ON FULL", "FRAMES", "FRAMES/S",
	                          "RATE", "DROPPED", "READERS", "LAG", "WRITER" });
	const json_t *channel;
	size_t i;

	json_array_foreach(channels, i, channel) {
		const json_t *readers = json_object_get(channel, "readers");

		columns_add(&columns, "%s", string_at(channel, "name"));
		columns_add(&columns, "%s", string_at(channel, "device"));
		columns_add(&columns, "%lld x %s", integer_at(channel, "slots"),
		            size_phrase((uint64_t)integer_at(channel, "slot_bytes")).chars);
		columns_add(&columns, "%s", string_at(channel, "on_full"));
		columns_add(&columns, "%lld", integer_at(channel, "frames"));
		add_rates(&columns, channel);
		columns_add(&columns, "%lld", integer_at(channel, "dropped"));
		columns_add(&columns, "%zu", json_array_size(readers));
		columns_add(&columns, "%lld", find_largest_lag(readers));
		add_writer(&columns, channel);
	}
	columns_finish(&columns);
}

static void print_readers(const json_t *channels)
{
	static const char *const numbers[] = { "pid", "uid", "lag", "held", "dropped" };
	struct columns columns = columns_start(
		"lrrrrrl",
		(const char *[]){ "READER OF", "PID", "UID", "LAG", "HELD", "DROPPED", "COMMAND" });
	const json_t *channel, *reader;
	size_t i, j;

	json_array_foreach(channels, i, channel) {
		json_array_foreach(json_object_get(channel, "readers"), j, reader) {
			columns_add(&columns, "%s", string_at(channel, "name"));
			for (size_t k = 0; k < ARRAY_SIZE(numbers); k++)
				columns_add(&columns, "%lld", integer_at(reader, numbers[k]));
			columns_add(&columns, "%s", string_at(reader, "command"));
		}
	}
	columns_finish(&columns);
}

int command_channels(tcopy_client *client, const struct arguments *arguments)
{
	json_t *before, *channels;
	double start_s;
	int status;

	if (report_fetch(client, tcopy_report_channels, "list the channels", &before) != 0)
		return EXIT_FAILURE;
	start_s = now_s();
	if (json_array_size(before) > 0)
		sleep_for(arguments->given & OPTION(INTERVAL) ? arguments->interval_s
		                                              : DEFAULT_INTERVAL_S);
	status = report_fetch(client, tcopy_report_channels, "list the channels", &channels);
	if (status == 0)
		channels_add_rates(channels, before, now_s() - start_s);
	json_decref(before);
	if (status != 0)
		return status;

	if (arguments->given & OPTION(JSON)) {
		print_json(channels);
		return 0;
	}
	print_channels(channels);
	if (json_array_size(channels) > 0) {
		putchar('\n');
		print_readers(channels);
	}
	json_decref(channels);
	return 0;
}
