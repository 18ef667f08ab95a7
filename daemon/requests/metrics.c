/*
 * No label here holds a client's text, and none has more values than there are users or devices.
 * The library adds each name's series.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "src/base/log.h"

static void print_family(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP tcopy_%s %s\n# TYPE tcopy_%s %s\n", name, help, name, type);
}

static void print_gauge(FILE *out, const char *name, const char *help, uint64_t value)
{
	print_family(out, name, "gauge", help);
	fprintf(out, "tcopy_%s %" PRIu64 "\n", name, value);
}

static void print_counter(FILE *out, const char *name, const char *help, uint64_t value)
{
	print_family(out, name, "counter", help);
	fprintf(out, "tcopy_%s %" PRIu64 "\n", name, value);
}

/* @offset is that of a uint64_t in the allocator. */
static void print_devices(FILE *out, const struct devices *devices, const char *name,
                          const char *help, size_t offset)
{
	print_family(out, name, "gauge", help);
	for (size_t i = 0; i < devices->count; i++)
		fprintf(out, "tcopy_%s{device=\"%s\"} %" PRIu64 "\n", name,
		        device_text(devices->list[i].device).chars,
		        *(const uint64_t *)((const char *)devices->list[i].allocator + offset));
}

static void print_users(FILE *out, const struct devices *devices)
{
	print_family(out, "user_reserved_bytes", "gauge", "Memory in one user's segments.");
	for (size_t i = 0; i < devices->count; i++)
		for (const struct quota *quota =
		             table_first(&devices->list[i].allocator->segments.quotas);
		     quota; quota = table_next(&quota->link))
			if (quota->bytes_reserved > 0)
				fprintf(out,
				        "tcopy_user_reserved_bytes{device=\"%s\",uid=\"%u\"} "
				        "%" PRIu64 "\n",
				        device_text(devices->list[i].device).chars, quota->uid,
				        quota->bytes_reserved);
}

static void print_holdings(FILE *out, const struct daemon *daemon)
{
	const struct devices *devices = &daemon->devices;

	print_devices(out, devices, "used_bytes", "Memory in live storages.",
	              offsetof(struct allocator, bytes_used));
	print_devices(out, devices, "reserved_bytes", "Memory in segments, cached ones too.",
	              offsetof(struct allocator, segments.bytes_reserved));
	print_devices(out, devices, "limit_bytes", "The most that may be reserved.",
	              offsetof(struct allocator, segments.bytes_limit));
	print_devices(out, devices, "segments", "Allocations from the system.",
	              offsetof(struct allocator, segments.all.count));
	print_users(out, devices);
	print_gauge(out, "clients", "Open connections.", daemon->store.n_open_sessions);
	print_gauge(out, "names", "Published names.", table_count(&daemon->store.names.table));
	print_gauge(out, "tensors", "Live tensors.", census.n_tensors);
	print_gauge(out, "storages", "Live storages.", census.n_storages);
	print_gauge(out, "tokens", "Tokens that work.", table_count(&daemon->store.tokens.table));
	print_gauge(out, "kept_descriptors", "Descriptors in the keeper's store.",
	            daemon->recovery.keeper.n_slots);
	print_gauge(out, "kept_descriptors_limit",
	            "The room in that store; 0 if names do not survive.",
	            daemon->recovery.keeper.capacity);
}

static void print_channels(FILE *out, const struct channels *channels)
{
	struct channel_counts counts = channels_count(channels);

	print_gauge(out, "channels", "Channels that have a user.", table_count(&channels->all));
	print_gauge(out, "channel_readers", "Readers of all channels.", counts.n_readers);
	print_gauge(out, "channel_max_lag_frames", "How far the slowest reader is behind.",
	            counts.max_lag);
	print_counter(out, "channel_frames_total", "Frames that writers have committed.",
	              counts.n_frames);
	print_counter(out, "channel_bytes_total", "Bytes in those frames.", counts.n_bytes);
	print_counter(out, "channel_dropped_frames_total",
	              "Frames that readers have missed, once for each reader.", counts.n_dropped);
}

static void print_by_tier(FILE *out, const char *name, const char *help, const uint64_t *values)
{
	static const char *const tiers[] = { "home", "cpu", "disk", "dropped" };

	print_family(out, name, "counter", help);
	for (size_t i = 0; i < ARRAY_SIZE(tiers); i++)
		fprintf(out, "tcopy_%s{to=\"%s\"} %" PRIu64 "\n", name, tiers[i], values[i]);
}

static void print_tiers(FILE *out, const struct move_counts *counts, const struct folder *folder)
{
	print_by_tier(out, "moves_total", "Versions that have moved between tiers.",
	              counts->n_moves);
	print_by_tier(out, "moved_bytes_total", "Bytes in those versions.", counts->n_bytes);
	print_counter(out, "failed_moves_total", "Moves that a disk or a device has refused.",
	              counts->n_failed);
	if (!folder)
		return;

	print_gauge(out, "disk_used_bytes", "In the state folder's data files.", folder->n_bytes);
	print_gauge(out, "disk_limit_bytes", "The most that may be there.",
	            folder_shown_limit(folder));
	print_counter(out, "disk_written_bytes_total", "To those files.", folder->n_written_bytes);
	print_counter(out, "disk_read_bytes_total", "Of tensors, from those files.",
	              folder->n_read_bytes);
}

static void print_requests(FILE *out, const char *kind, const struct kind_counters *counters)
{
	fprintf(out, "tcopy_requests_total{request=\"%s\"} %" PRIu64 "\n", kind,
	        counters->n_requests);
}

static void print_errors(FILE *out, const char *kind, const struct kind_counters *counters)
{
	for (int code = 0; code < COUNTERS_CODES; code++) {
		if (counters->n_errors[code] == 0)
			continue;
		fprintf(out, "tcopy_errors_total{request=\"%s\",error=\"", kind);
		for (const char *c = protobuf_c_enum_descriptor_get_value(
					     &tcopy__error__code__descriptor, code)
		                             ->name;
		     *c; c++)
			fputc(tolower(*c), out);
		fprintf(out, "\"} %" PRIu64 "\n", counters->n_errors[code]);
	}
}

static void print_durations(FILE *out, const char *kind, const struct kind_counters *counters)
{
	static const char *const bounds[COUNTERS_BUCKETS] = { "1e-05", "0.0001", "0.001", "0.01",
		                                              "0.1",   "1",      "10",    "+Inf" };
	uint64_t count = 0;

	for (size_t i = 0; i < COUNTERS_BUCKETS; i++) {
		count += counters->n_replies[i];
		fprintf(out,
		        "tcopy_request_duration_seconds_bucket{request=\"%s\",le=\"%s\"} %" PRIu64
		        "\n",
		        kind, bounds[i], count);
	}
	fprintf(out, "tcopy_request_duration_seconds_sum{request=\"%s\"} %.9f\n", kind,
	        (double)counters->total_ns / 1e9);
	fprintf(out, "tcopy_request_duration_seconds_count{request=\"%s\"} %" PRIu64 "\n", kind,
	        count);
}

static void print_kinds(FILE *out, const struct counters *counters,
                        void (*print)(FILE *out, const char *kind,
                                      const struct kind_counters *counters))
{
	for (unsigned kind = 0; kind < COUNTERS_KINDS; kind++) {
		const ProtobufCFieldDescriptor *field =
			protobuf_c_message_descriptor_get_field(&tcopy__request__descriptor, kind);

		if (counters->kinds[kind].n_requests > 0)
			print(out, field ? field->name : "unknown", &counters->kinds[kind]);
	}
}

static void print_all(FILE *out, const struct daemon *daemon)
{
	print_holdings(out, daemon);
	print_channels(out, &daemon->store.channels);
	print_tiers(out, &daemon->tiers.movers.counts, daemon->store.folder);
	print_counter(out, "log_lines_dropped_total", "Lines that standard error did not take.",
	              log_count_dropped());
	print_family(out, "requests_total", "counter", "Requests since the daemon started.");
	print_kinds(out, &daemon->counters, print_requests);
	print_family(out, "errors_total", "counter", "Requests that failed.");
	print_kinds(out, &daemon->counters, print_errors);
	print_family(out, "request_duration_seconds", "histogram",
	             "From reading a request to queueing its reply.");
	print_kinds(out, &daemon->counters, print_durations);
}

int request_get_metrics(const struct call *call, const Tcopy__Request *request UNUSED,
                        struct error *error)
{
	Tcopy__Metrics message = TCOPY__METRICS__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	char *text = NULL;
	FILE *out = open_memstream(&text, &message.text.len);
	bool is_whole;

	if (!out)
		return error_no_memory(error);
	print_all(out, call->daemon);
	is_whole = !ferror(out);
	is_whole = fclose(out) == 0 && is_whole && text;

	message.text.data = (uint8_t *)text;
	WIRE_SET_REPLY(&reply, METRICS, metrics, &message);
	if (is_whole)
		call_reply(call, &reply);
	free(text);
	return is_whole ? 0 : error_no_memory(error);
}
