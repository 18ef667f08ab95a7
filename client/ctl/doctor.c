/* The command doctor. The library has the checks; this orders them, and prints what they find. */
#include <string.h>

#include "client/ctl/command.h"
#include "client/ctl/isolation.h"

#define DEFAULT_TIMEOUT_S 30
#define NAME_WIDTH 18
#define DETAIL_WIDTH 74

#define DAEMON_ADVICE                                                                             \
	"The daemon may be stopped (kill -CONT it), still starting, or stuck in the GPU driver: " \
	"see its log, and restart it"

struct step {
	const char *name;
	const char *needs;  /* the check that must have gone well first, if any */
	const char *advice; /* for a hang or a crash */
};

static const struct step steps[] = {
	{ "socket", NULL, DAEMON_ADVICE },
	{ "protocol", "socket", DAEMON_ADVICE },
	{ "descriptors", NULL, "See ulimit -a for a limit on processes or memory" },
	{ "daemon-descriptors", "protocol", DAEMON_ADVICE },
	{ "memory", "protocol", DAEMON_ADVICE },
	{ "huge-pages", "protocol", DAEMON_ADVICE },
	{ "host-round-trip", "protocol", DAEMON_ADVICE },
};

struct doctor {
	const struct arguments *arguments;
	json_t *checks;
	json_t *blocked; /* for each check that failed or could not run, the name of the failure */
};

/* Breaks the detail into lines, between words. */
static void print_check(const json_t *check)
{
	struct phrase detail = printable(string_at(check, "detail"));
	size_t column = 0;
	char *rest = detail.chars;

	printf("%s  %-*s ", string_at(check, "result"), NAME_WIDTH, string_at(check, "name"));
	for (const char *word; (word = strsep(&rest, " "));) {
		if (column > 0 && column + strlen(word) > DETAIL_WIDTH) {
			printf("\n%*s", (int)strlen("pass  ") + NAME_WIDTH + 1, "");
			column = 0;
		}
		printf(" %s", word);
		column += 1 + strlen(word);
	}
	putchar('\n');
	fflush(stdout);
}

/* Takes @detail. */
static json_t *check_new(const char *name, const char *result, json_t *detail)
{
	return json_pack("{ss ss so}", "name", name, "result", result, "detail", detail);
}

static json_t *run_check(struct doctor *doctor, const struct step *step)
{
	const struct arguments *arguments = doctor->arguments;
	json_t *cause = step->needs ? json_object_get(doctor->blocked, step->needs) : NULL;
	double timeout_s = arguments->timeout_s > 0 ? arguments->timeout_s : DEFAULT_TIMEOUT_S;
	struct phrase fate;
	json_t *check;

	if (cause) {
		json_object_set(doctor->blocked, step->name, cause);
		return check_new(step->name, "skip",
		                 json_sprintf("the check %s failed", json_string_value(cause)));
	}

	check = isolation_run_check(arguments->socket, step->name, timeout_s, &fate);
	if (!check)
		check = check_new(step->name, "fail",
		                  json_sprintf("%s. %s", fate.chars, step->advice));
	if (strcmp(string_at(check, "result"), "fail") == 0)
		json_object_set_new(doctor->blocked, step->name, json_string(step->name));
	return check;
}

/* Returns the names of the checks that this one has found a need for, or NULL. */
static json_t *take_step(struct doctor *doctor, const struct step *step)
{
	json_t *check = run_check(doctor, step);
	json_t *further = json_incref(json_object_get(check, "further"));

	json_object_del(check, "further");
	json_array_append_new(doctor->checks, check);
	if (!(doctor->arguments->given & OPTION(JSON)))
		print_check(check);
	return further;
}

/* Its driver in this process and in the daemon, and then the round trips of the daemon's GPUs. */
static void examine_backend(struct doctor *doctor, const json_t *backend)
{
	char driver[64], daemon_driver[64];
	const json_t *name;
	json_t *round_trips;
	size_t i;

	snprintf(driver, sizeof(driver), "%s-driver", string_at(backend, "name"));
	snprintf(daemon_driver, sizeof(daemon_driver), "daemon-%s-driver",
	         string_at(backend, "name"));
	json_decref(take_step(doctor,
	                      &(struct step){ driver, NULL, string_at(backend, "driver_advice") }));
	round_trips = take_step(doctor, &(struct step){ daemon_driver, "protocol", DAEMON_ADVICE });
	json_array_foreach(round_trips, i, name)
		json_decref(
			take_step(doctor, &(struct step){ json_string_value(name), driver,
		                                          string_at(backend, "sharing_advice") }));
	json_decref(round_trips);
}

/* The check "backends" loads no driver, so it needs no process of its own. */
static void examine_backends(struct doctor *doctor)
{
	const json_t *backend;
	json_t *report = NULL;
	char *text;
	size_t i;

	if (tcopy_report_check(NULL, "backends", &text) == TCOPY_OK) {
		report = json_loads(text, 0, NULL);
		free(text);
	}
	if (!report) {
		fputs("tcopyctl: out of memory, so no GPU is checked\n", stderr);
		json_object_set_new(doctor->blocked, "backends", json_null());
	}
	json_array_foreach(json_object_get(report, "backends"), i, backend)
		examine_backend(doctor, backend);
	json_decref(report);
}

int command_doctor(tcopy_client *client __attribute__((unused)), const struct arguments *arguments)
{
	struct doctor doctor;
	bool ok;

	if (arguments->given & OPTION(TIMEOUT) && arguments->timeout_s == 0)
		return command_misused(arguments->command, "a check needs a --timeout above 0");

	doctor = (struct doctor){ arguments, json_array(), json_object() };
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		json_decref(take_step(&doctor, &steps[i]));
	examine_backends(&doctor);

	ok = json_object_size(doctor.blocked) == 0;
	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{sb sO}", "ok", ok, "checks", doctor.checks));
	else
		puts(ok ? "\nNo check failed." : "\nA check failed: see above for what to do.");
	json_decref(doctor.checks);
	json_decref(doctor.blocked);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
