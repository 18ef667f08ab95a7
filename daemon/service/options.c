#include "daemon/service/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "src/base/log.h"
#include "src/base/spelling.h"

#define MAX_THREADS 1024
#define MAX_START_TIMEOUT_S 3600
/* Two ways that hang must still leave the daemon in time for a client that waits for it. */
#define DEFAULT_START_TIMEOUT_S 20
/* getopt's value for --NAME-sharing is this plus the backend's index. */
#define SHARING_OPTION 0x100

/* The options of getopt_long(), with one for each backend, and the memory of their names. */
struct option_table {
	struct option rows[16 + MAX_BACKENDS];
	struct text names[MAX_BACKENDS];
};

static const char help_start[] =
	"Usage: tcopyd [OPTION]...\n"
	"Owns host and GPU tensor memory, and shares it between processes. It stays in the\n"
	"foreground, logs to standard error, and exits on SIGTERM or SIGINT.\n"
	"\n"
	"  --socket PATH               where to listen; by default $TCOPY_SOCKET, else\n"
	"                              $XDG_RUNTIME_DIR/tcopy.sock, else /run/tcopy/tcopy.sock\n"
	"  --socket-mode MODE          who may connect (0600)\n"
	"  --supervise                 keep names across crashes, and restart on SIGHUP; the\n"
	"                              default, unless systemd does that\n"
	"  --no-supervise              serve from this one process, whose end loses the names\n"
	"  --detach                    return once the daemon is ready, and leave it running\n"
	"  --state-dir DIR             the folder for evicted and persistent names, which it\n"
	"                              makes; without it, there is no disk tier\n"
	"  --threads N                 threads for a host copy (one a processor, at most 8)\n"
	"  --memory-limit DEVICE=SIZE  such as cpu=8GiB, cuda:0=75% or disk=1TiB; once for each\n"
	"  --user-limit DEVICE=SIZE    the same for each user; in place of a device also\n"
	"                              connections, handles, bundles, large-bundles,\n"
	"                              tokens, channels or waits\n";
static const char help_end[] =
	"  --trial-timeout SECONDS     for a GPU to start, and for the test of each way (20)\n"
	"  --log-level LEVEL           error, warning, info or debug (info)\n"
	"  --help, --version\n"
	"\n"
	"Examples:\n"
	"  tcopyd --memory-limit cpu=8GiB\n"
	"  tcopyd --socket tcopy.sock --socket-mode 0660 --memory-limit cpu=50%\n";

static void print_help(void)
{
	static const char *const meanings[N_SHARINGS] = {
		[SHARING_MEMFD] = "mapped descriptors",
		[SHARING_VMM] = "descriptors",
		[SHARING_IPC] = "IPC handles",
	};

	fputs(help_start, stdout);
	FOR_EACH_GPU_BACKEND(backend) {
		struct text option = { "" };

		text_append(&option, "--%s-sharing WAY", backend->name);
		printf("  %-27s ", option.chars);
		FOR_EACH_SHARING(way, backend->sharings)
			printf("%s (%s), ", sharing_name(way), meanings[way]);
		puts("or auto to test each");
	}
	fputs(help_end, stdout);
}

static int parse_number(const char *argument, int base, unsigned low, unsigned high,
                        const char *expected, unsigned *number, struct error *error)
{
	struct text text = text_trim(argument);
	const char *digits = text.chars +
	                     (base == 8 && strncasecmp(text.chars, "0o", 2) == 0 ? 2 : 0);
	char *end;
	unsigned long value = strtoul(digits, &end, base);

	if (!isdigit((unsigned char)*digits) || *end || value < low || value > high)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s is not %s",
		                 text_quote(argument).chars, expected);
	*number = (unsigned)value;
	return 0;
}

/* K, KB and KiB all mean 1,024 bytes, and so on upwards. */
static bool parse_size(const char *size, struct limit_option *limit)
{
	static const char prefixes[] = "KMGT";
	size_t n_digits = strspn(size, "0123456789.");
	const char *prefix;
	char *unit;

	limit->amount = strtod(size, &unit);
	if (n_digits == 0 || unit != size + n_digits)
		return false;

	unit += strspn(unit, " ");
	limit->is_percentage = strcmp(unit, "%") == 0;
	if (limit->is_percentage)
		return true;

	prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	if (prefix) {
		limit->amount *= (double)(KIB << 10 * (prefix - prefixes));
		unit += toupper((unsigned char)unit[1]) == 'I' ? 2 : 1;
	}
	return (!*unit || strcasecmp(unit, "B") == 0) && limit->amount <= (double)LAYOUT_MAX_BYTES;
}

static bool set_allowance(const char *name, const struct limit_option *limit,
                          struct options *options)
{
	for (size_t i = 0; i < N_ALLOWANCES; i++) {
		if (limit->is_for_each_user && !limit->is_percentage &&
		    strcasecmp(text_trim(name).chars, allowance_types[i].name) == 0) {
			options->allowances[i] = (uint64_t)limit->amount;
			return true;
		}
	}
	return false;
}

static int parse_limit(const char *argument, bool is_for_each_user, struct options *options,
                       struct error *error)
{
	struct limit_option limit = { .argument = argument, .is_for_each_user = is_for_each_user };
	const char *equals = strchr(argument, '=');
	struct text device = { "" };

	if (!equals || !parse_size(text_trim(equals + 1).chars, &limit))
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"%s is not DEVICE=SIZE, such as cpu=512M, cuda:0=8GiB or cuda:1=75%%",
			text_quote(argument).chars);
	if (limit.is_percentage && limit.amount > 100)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s is more than 100%%",
		                 text_quote(argument).chars);
	if (options->devices.n_memory_limits == ARRAY_SIZE(options->devices.memory_limits))
		return error_set(error, ERROR_LIMIT, "it is given more than %zu times",
		                 options->devices.n_memory_limits);

	text_append(&device, "%.*s", (int)(equals - argument), argument);
	if (set_allowance(device.chars, &limit, options))
		return 0;
	if (strcasecmp(text_trim(device.chars).chars, "disk") == 0) {
		options->disk_limits[is_for_each_user] = limit;
		return 0;
	}
	if (device_name_parse(device.chars, &limit.device, error) < 0)
		return -1;
	options->devices.memory_limits[options->devices.n_memory_limits++] = limit;
	return 0;
}

static int parse_sharing(const char *argument, const struct backend *backend, enum sharing *sharing,
                         struct error *error)
{
	struct text word = text_trim(argument);
	struct text known = { "auto" };

	if (strcasecmp(word.chars, "auto") == 0) {
		*sharing = SHARING_AUTO;
		return 0;
	}
	FOR_EACH_SHARING(way, backend->sharings) {
		bool is_last = backend->sharings >> way == 1;

		if (strcasecmp(word.chars, sharing_name(way)) == 0) {
			*sharing = way;
			return 0;
		}
		text_append(&known, "%s%s", is_last ? " or " : ", ", sharing_name(way));
	}
	return error_set(error, ERROR_INVALID_ARGUMENT, "%s is not %s", text_quote(argument).chars,
	                 known.chars);
}

static int apply(int letter, const char *argument, struct options *options, struct error *error)
{
	if (letter > SHARING_OPTION)
		return parse_sharing(argument, backends[letter - SHARING_OPTION],
		                     &options->devices.sharings[letter - SHARING_OPTION], error);

	switch (letter) {
	case 's':
		options->socket = argument;
		return 0;
	case 'D':
		options->state_dir = argument;
		return *text_trim(argument).chars ? 0
		                                  : error_set(error, ERROR_INVALID_ARGUMENT,
		                                              "the folder's name is empty");
	case 'm':
		return parse_number(argument, 8, 0, 0777, "an octal mode, such as 0660",
		                    &options->socket_mode, error);
	case 't':
		return parse_number(argument, 10, 1, MAX_THREADS, "a number from 1 to 1024",
		                    &options->devices.n_threads, error);
	case 'S':
		options->supervision = SUPERVISION_ON;
		return 0;
	case 'N':
		options->supervision = SUPERVISION_OFF;
		return 0;
	case 'd':
		options->detach = true;
		return 0;
	case 'M':
	case 'U':
		return parse_limit(argument, letter == 'U', options, error);
	case 'T':
		return parse_number(argument, 10, 1, MAX_START_TIMEOUT_S, "a number from 1 to 3600",
		                    &options->devices.start_timeout_s, error);
	case 'l':
		return log_set_level(argument, error);
	case 'V':
		puts("tcopyd " PACKAGE_VERSION);
		return 1;
	default:
		print_help();
		return 1;
	}
}

static int refuse_unknown(const char *word, const struct option *table, struct error *error)
{
	const char *start = word + strspn(word, "-");
	struct text name = { "" };
	struct spelling spelling;

	text_append(&name, "%.*s", (int)strcspn(start, "="), start);
	spelling = spelling_begin(name.chars);
	while (table->name && spelling_consider(&spelling, table->name))
		table++;

	error_set(error, ERROR_INVALID_ARGUMENT, "unknown option %s", text_quote(word).chars);
	if (spelling.nearest)
		error_append(error, "; did you mean '--%s'?", spelling.nearest);
	return -1;
}

static const struct option *option_table_init(struct option_table *table)
{
	static const struct option common[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "socket-mode", required_argument, NULL, 'm' },
		{ "supervise", no_argument, NULL, 'S' },
		{ "no-supervise", no_argument, NULL, 'N' },
		{ "detach", no_argument, NULL, 'd' },
		{ "state-dir", required_argument, NULL, 'D' },
		{ "threads", required_argument, NULL, 't' },
		{ "memory-limit", required_argument, NULL, 'M' },
		{ "user-limit", required_argument, NULL, 'U' },
		{ "trial-timeout", required_argument, NULL, 'T' },
		{ "log-level", required_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
	};
	struct option *next = table->rows + ARRAY_SIZE(common);

	_Static_assert(ARRAY_SIZE(common) + MAX_BACKENDS <= ARRAY_SIZE(table->rows),
	               "the last row must stay zero");
	*table = (struct option_table){ 0 };
	memcpy(table->rows, common, sizeof(common));
	FOR_EACH_GPU_BACKEND(backend) {
		size_t index = backend_index(backend);

		text_append(&table->names[index], "%s-sharing", backend->name);
		*next++ = (struct option){ table->names[index].chars, required_argument, NULL,
			                   SHARING_OPTION + (int)index };
	}
	return table->rows;
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
	struct option_table memory;
	const struct option *table = option_table_init(&memory);
	int letter;
	int index = 0;

	*options = (struct options){ .socket_mode = 0600,
		                     .devices.start_timeout_s = DEFAULT_START_TIMEOUT_S };
	for (size_t i = 0; i < N_ALLOWANCES; i++)
		options->allowances[i] = allowance_types[i].default_limit;
	for (int at = optind; (letter = getopt_long(argc, argv, "+:h", table, &index)) != -1;
	     at = optind) {
		int r;

		if (letter == '?')
			return refuse_unknown(argv[at], table, error);
		if (letter == ':')
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "a value is missing after %s", text_quote(argv[at]).chars);
		/* A later option could make an abbreviation ambiguous. */
		if (argv[at][1] == '-' && strcspn(argv[at] + 2, "=") != strlen(table[index].name))
			return error_set(error, ERROR_INVALID_ARGUMENT, "write %s in full: --%s",
			                 text_quote(argv[at]).chars, table[index].name);
		r = apply(letter, optarg, options, error);
		if (r != 0)
			return r > 0 ? r : error_prefix(error, "--%s", table[index].name);
	}
	if (optind < argc)
		return error_set(error, ERROR_INVALID_ARGUMENT, "unexpected argument %s",
		                 text_quote(argv[optind]).chars);
	if (!options->state_dir &&
	    (options->disk_limits[0].argument || options->disk_limits[1].argument))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a limit on the disk needs --state-dir");
	if (options->detach && options->supervision == SUPERVISION_OFF)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "--detach does not go with --no-supervise");
	return 0;
}
