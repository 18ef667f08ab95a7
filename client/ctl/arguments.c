#include "client/ctl/arguments.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "client/ctl/clock.h"
#include "client/ctl/commands.h"
#include "src/base/spelling.h"

/* What getopt_long() returns for an operand, and for the first long option. */
#define GETOPT_OPERAND 1
#define GETOPT_FIRST_OPTION 256

/* Gives NULL, or what is wrong with @value. */
static const char *store_option(struct arguments *arguments, int id, const char *value)
{
	switch (id) {
	case OPTION_SHAPE:
		return parse_dims(value, &arguments->shape);
	case OPTION_SLICE:
		return parse_slices(value, &arguments->slices);
	case OPTION_STRIDES:
		return parse_dims(value, &arguments->strides);
	case OPTION_OFFSET:
		return parse_offset(value, &arguments->offset);
	case OPTION_DTYPE:
		return tcopy_dtype_from_name(value, &arguments->dtype) ? tcopy_last_error() : NULL;
	case OPTION_MODE:
		return parse_mode(value, &arguments->mode);
	case OPTION_SHARING:
		return parse_sharing(value, &arguments->sharing);
	case OPTION_EVICT:
		return parse_eviction(value, &arguments->evict);
	case OPTION_TO:
		return parse_tier(value, &arguments->tier);
	case OPTION_IF_VERSION:
		return parse_version(value, &arguments->if_version);
	case OPTION_NEWER_THAN:
		return parse_version(value, &arguments->newer_than);
	case OPTION_PID:
		return parse_pid(value, &arguments->pid);
	case OPTION_TIMEOUT:
		return parse_seconds(value, &arguments->timeout_s);
	case OPTION_INTERVAL:
		return parse_interval(value, &arguments->interval_s);
	case OPTION_KEEP:
		/* An empty one stands for a list of none. */
		if (*value)
			arguments->keep[arguments->n_keep++] = value;
		return NULL;
	case OPTION_VARIANT:
		arguments->variant = value;
		return NULL;
	case OPTION_REMOVE:
		arguments->remove[arguments->n_remove++] = value;
		return NULL;
	case OPTION_DEVICE:
		arguments->device = value;
		return NULL;
	case OPTION_SOCKET:
		arguments->socket = value;
		return *value ? NULL : "the path is empty";
	default:
		if (DAEMON_OPTIONS & OPTION_BIT(id)) {
			arguments->daemon_words[arguments->n_daemon_words++] = option_rows[id].flag;
			if (option_rows[id].value)
				arguments->daemon_words[arguments->n_daemon_words++] = value;
		}
		return NULL;
	}
}

static int add_option(struct arguments *arguments, int id, const char *value)
{
	const char *problem = store_option(arguments, id, value);

	if (problem)
		return fail_usage("cannot use %s '%.200s': %s", option_rows[id].flag, value,
		                  problem);

	arguments->given |= OPTION_BIT(id);
	return 0;
}

static struct phrase advise(const char *nearest)
{
	struct phrase advice = { "see tcopyctl --help" };

	if (nearest)
		snprintf(advice.chars, sizeof(advice.chars), "did you mean '%s'?", nearest);
	return advice;
}

/* Among the options of the command, once that is known. NULL if none is near. */
static const char *find_nearest_option(const struct command *command, const char *word)
{
	const char *start = word + strspn(word, "-");
	const char *nearest = NULL;
	struct spelling spelling;
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, "="), start);
	spelling = spelling_begin(name);
	for (int id = 0; id < N_OPTIONS; id++) {
		const char *candidate = option_rows[id].flag + strlen("--");

		if (!command || (command->options | COMMON_OPTIONS) & OPTION_BIT(id))
			spelling_consider(&spelling, candidate);
		if (spelling.nearest == candidate)
			nearest = option_rows[id].flag;
	}
	return nearest;
}

static int add_word(struct arguments *arguments, const char *word)
{
	if (arguments->command) {
		arguments->operands[arguments->n_operands++] = word;
		return 0;
	}
	if (strcmp(word, "help") == 0)
		return add_option(arguments, OPTION_HELP, word);

	arguments->command = command_find(word);
	if (!arguments->command)
		return fail_usage("cannot do '%.200s': unknown command; %s", word,
		                  advise(command_find_nearest(word)).chars);
	return 0;
}

static int read_words(struct arguments *arguments, int argc, char **argv)
{
	struct option long_options[N_OPTIONS + 1] = { 0 };
	int r = 0;

	for (int id = 0; id < N_OPTIONS; id++)
		long_options[id] = (struct option){
			.name = option_rows[id].flag + strlen("--"),
			.has_arg = option_rows[id].value ? required_argument : no_argument,
			.val = GETOPT_FIRST_OPTION + id,
		};

	/* The options that follow a program's name are that program's. */
	while (r == 0 && !(arguments->n_operands > 0 && arguments->command->runs_program)) {
		const char *word = argv[optind];
		int found = getopt_long(argc, argv, "-:hl", long_options, NULL);

		if (found == -1)
			break;
		if (found == GETOPT_OPERAND)
			r = add_word(arguments, word);
		else if (found == 'h')
			r = add_option(arguments, OPTION_HELP, word);
		else if (found == 'l')
			r = add_option(arguments, OPTION_LONG, word);
		else if (found >= GETOPT_FIRST_OPTION &&
		         strcspn(word, "=") !=
		                 strlen(option_rows[found - GETOPT_FIRST_OPTION].flag))
			r = fail_usage("cannot use %.200s: write %s in full", word,
			               option_rows[found - GETOPT_FIRST_OPTION].flag);
		else if (found >= GETOPT_FIRST_OPTION)
			r = add_option(arguments, found - GETOPT_FIRST_OPTION, optarg);
		else if (found == ':')
			r = fail_usage("cannot use %s: it needs a value", word);
		else if (optopt >= GETOPT_FIRST_OPTION)
			r = fail_usage("cannot use %.200s: it takes no value", word);
		else
			r = fail_usage("cannot use %.200s: unknown option; %s", word,
			               advise(find_nearest_option(arguments->command, word)).chars);
	}
	while (r == 0 && optind < argc)
		r = add_word(arguments, argv[optind++]);
	return r;
}

/* A slice decides the whole layout, so it stands in for --shape and all that goes with it. */
static int check_layout(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	option_set layout = arguments->given &
	                    (OPTION(SHAPE) | OPTION(STRIDES) | OPTION(OFFSET) | OPTION(DTYPE));

	if (arguments->given & OPTION(SLICE) && layout)
		return command_misused(command, "--slice does not go with %s",
		                       option_rows[__builtin_ctzll(layout)].flag);
	if (command->options & OPTION(SLICE) &&
	    !(arguments->given & (OPTION(SHAPE) | OPTION(SLICE))))
		return command_misused(command, "it needs --shape or --slice");
	if (arguments->given & OPTION(STRIDES) && arguments->strides.rank != arguments->shape.rank)
		return command_misused(command, "--shape has rank %d, but --strides has %d",
		                       arguments->shape.rank, arguments->strides.rank);
	return 0;
}

/* An update with no file. */
static int check_removal(const struct arguments *arguments)
{
	option_set of_file = arguments->given & (OPTION(DTYPE) | OPTION(KEEP) | OPTION(VARIANT));

	if (!(arguments->given & OPTION(REMOVE)))
		return command_misused(arguments->command,
		                       "it needs a file and a name, or a name and --remove");
	if (of_file)
		return command_misused(arguments->command, "%s needs a file",
		                       option_rows[__builtin_ctzll(of_file)].flag);
	return 0;
}

static int check_against_command(const struct arguments *arguments)
{
	const struct command *command = arguments->command;
	option_set foreign = arguments->given & ~(command->options | COMMON_OPTIONS);
	option_set missing = command->required_options & ~arguments->given;
	bool all = arguments->given & OPTION(ALL);
	int max_operands = all ? 0 : command->max_operands;

	if (foreign)
		return command_misused(command, "it has no option %s",
		                       option_rows[__builtin_ctzll(foreign)].flag);
	if (arguments->n_operands > max_operands)
		return command_misused(command, "the argument '%.200s' is one too many",
		                       arguments->operands[max_operands]);
	if (arguments->n_operands < command->min_operands && !all)
		return command_misused(command, "an argument is missing");
	if (missing)
		return command_misused(command, "it needs %s",
		                       option_rows[__builtin_ctzll(missing)].flag);
	if (arguments->given & OPTION(ONCE) && arguments->given & OPTION(IF_VERSION))
		return command_misused(command, "--once does not go with --if-version");
	if (command->options & OPTION(GONE) &&
	    !(arguments->given & OPTION(GONE)) == !(arguments->given & OPTION(PID)))
		return command_misused(command, "it needs either --gone or --pid");
	if (command->options & OPTION(REMOVE) && arguments->n_operands == 1)
		return check_removal(arguments);
	return check_layout(arguments);
}

int arguments_init(struct arguments *arguments, int argc, char **argv)
{
	int r;

	*arguments = (struct arguments){
		.operands = allocate((argc + 1) * sizeof(char *)),
		.keep = allocate((argc + 1) * sizeof(char *)),
		.remove = allocate((argc + 1) * sizeof(char *)),
		.daemon_words = allocate((2 * argc + 1) * sizeof(char *)),
		.start_s = now_s(),
	};
	r = read_words(arguments, argc, argv);
	arguments->operands[arguments->n_operands] = NULL;

	if (r != 0 || arguments->given & (OPTION(HELP) | OPTION(VERSION)))
		return r;
	if (!arguments->command) {
		commands_print_summary(stderr);
		return EXIT_USAGE;
	}
	r = check_against_command(arguments);
	return r == 0 && arguments->command->check ? arguments->command->check(arguments) : r;
}

void arguments_deinit(struct arguments *arguments)
{
	free(arguments->operands);
	free(arguments->keep);
	free(arguments->remove);
	free(arguments->daemon_words);
}
