#include "client/checks/check.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

static const struct kind {
	const char *name;
	check_function *function;
	bool needs_daemon;
} kinds[] = {
	{ "socket", check_socket, false },
	{ "protocol", check_protocol, true },
	{ "descriptors", check_descriptors, false },
	{ "memory", check_memory, true },
	{ "daemon-descriptors", check_daemon_descriptors, true },
	{ "huge-pages", check_huge_pages, true },
	{ "host-round-trip", check_host_round_trip, true },
	{ "backends", check_backends, false },
};

static void run_with_daemon(struct check *check, check_function *function)
{
	Tcopy__Diagnose diagnose = TCOPY__DIAGNOSE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct exchange exchange = { 0 };
	struct error error;

	if (api_check(tcopy_connect(check->options, &check->client), &error) < 0) {
		/* A fault of the socket has advice of its own. */
		check_socket(check);
		if (strcmp(check->result, "fail") != 0)
			check_fail(check,
			           "%s. Restart tcopyd, from the same release as this program",
			           error.message);
		return;
	}

	WIRE_SET_REQUEST(&request, DIAGNOSE, diagnose, &diagnose);
	if (link_call(&check->client->link, &request, TCOPY__REPLY__KIND_DIAGNOSIS, &exchange,
	              &error) == 0) {
		check->diagnosis = exchange.reply->diagnosis;
		function(check);
	} else {
		check_fail(check, "%s. See the daemon's log, and run a tcopyd of version %s",
		           error.message, PACKAGE_VERSION);
	}
	exchange_deinit(&check->client->link, &exchange);
	tcopy_delete_all(check->client);
	tcopy_disconnect(check->client);
}

static int run(const struct kind *kind, struct check *check, char **json, struct error *error)
{
	json_t *report;
	char *text;

	check->further = json_array();
	if (kind->needs_daemon)
		run_with_daemon(check, kind->function);
	else
		kind->function(check);

	report = json_pack("{ss ss ss so so*}", "name", check->name, "result", check->result,
	                   "detail", check->detail, "further", check->further, "backends",
	                   check->backends);
	text = json_dumps(report, 0);
	json_decref(report);
	if (!text)
		return error_no_memory(error);

	*json = text;
	return 0;
}

/* Whether the check's name fits a pattern, as in the shell. If not, that is added to @known. */
static bool fits(const struct check *check, struct text *known, const char *format, ...)
	PRINTF_LIKE(3);
static bool fits(const struct check *check, struct text *known, const char *format, ...)
{
	va_list arguments;
	char pattern[64];

	va_start(arguments, format);
	vsnprintf(pattern, sizeof(pattern), format, arguments);
	va_end(arguments);
	text_append(known, "%s%s", known->chars[0] ? ", " : "", pattern);
	return fnmatch(pattern, check->name, 0) == 0;
}

/* For a backend's check, it also sets the check's backend and way. */
static const struct kind *find_kind(struct check *check, struct error *error)
{
	static const struct kind driver = { NULL, check_driver, false };
	static const struct kind daemon_driver = { NULL, check_daemon_driver, true };
	static const struct kind gpu_round_trip = { NULL, check_gpu_round_trip, true };
	struct text known = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (fits(check, &known, "%s", kinds[i].name))
			return &kinds[i];

	FOR_EACH_GPU_BACKEND(backend) {
		check->backend = backend;
		if (fits(check, &known, "%s-driver", backend->name))
			return &driver;
		if (fits(check, &known, "daemon-%s-driver", backend->name))
			return &daemon_driver;
		FOR_EACH_SHARING(way, backend->sharings) {
			check->way = way;
			if (fits(check, &known, "%s:*-%s", backend->name, sharing_name(way)))
				return &gpu_round_trip;
		}
	}
	error_set(error, ERROR_NOT_FOUND, "there is no check %s: use one of %s",
	          text_quote(check->name).chars, known.chars);
	return NULL;
}

tcopy_status tcopy_report_check(const tcopy_connect_options *options, const char *name, char **json)
{
	tcopy_connect_options chosen;
	struct text plain;
	struct check check = { .name = plain.chars, .options = &chosen };
	const struct kind *kind;
	struct error error;

	if (api_require(name, &error) < 0 || api_require(json, &error) < 0 ||
	    api_read_struct(&chosen, options, &error) < 0)
		return api_return(-1, &error);

	plain = text_trim(name);
	for (char *c = plain.chars; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	kind = find_kind(&check, &error);
	if (!kind)
		return api_return(-1, &error);

	chosen.size = sizeof(chosen);
	chosen.daemon_ordinals = true;
	return api_return(run(kind, &check, json, &error), &error);
}
