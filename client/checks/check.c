#include "client/checks/check.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

static const struct kind {
	const char *pattern; /* of its names, as in the shell */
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
	{ "cuda-driver", check_driver, false },
	{ "daemon-cuda-driver", check_daemon_driver, true },
	{ "cuda:*-vmm", check_vmm_round_trip, true },
	{ "cuda:*-ipc", check_ipc_round_trip, true },
};

void check_conclude(struct check *check, const char *result, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(check->detail, sizeof(check->detail), format, arguments);
	va_end(arguments);
	check->detail[text_valid_length(check->detail, strlen(check->detail))] = '\0';
	check->result = result;
}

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

	report = json_pack("{ss ss ss so}", "name", check->name, "result", check->result, "detail",
	                   check->detail, "further", check->further);
	text = json_dumps(report, 0);
	json_decref(report);
	if (!text)
		return error_no_memory(error);

	*json = text;
	return 0;
}

static int find_kind(const char *name, const struct kind **kind, struct error *error)
{
	struct text known = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (fnmatch(kinds[i].pattern, name, 0) == 0) {
			*kind = &kinds[i];
			return 0;
		}
		text_append(&known, "%s%s", i > 0 ? ", " : "", kinds[i].pattern);
	}
	return error_set(error, ERROR_NOT_FOUND, "there is no check %s: use one of %s",
	                 text_quote(name).chars, known.chars);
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
	if (find_kind(plain.chars, &kind, &error) < 0)
		return api_return(-1, &error);

	chosen.size = sizeof(chosen);
	chosen.daemon_ordinals = true;
	return api_return(run(kind, &check, json, &error), &error);
}
