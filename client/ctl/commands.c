#include "client/ctl/commands.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "client/ctl/standard_streams.h"
#include "src/base/spelling.h"

#define LAYOUT_OPTIONS (OPTION(SHAPE) | OPTION(STRIDES) | OPTION(DTYPE))
#define MEMORY_OPTIONS (OPTION(DEVICE) | OPTION(MODE) | OPTION(SHARING))
#define POLICY_OPTIONS (OPTION(EVICT) | OPTION(PERSISTENT))

#define REF_HELP "REF is NAME:KEY, or NAME for a bundle's only tensor."

static const struct command commands[] = {
	{
		.name = "create",
		.other_names = { "new", "make" },
		.synopsis = "create NAME --shape SIZES",
		.summary = "Publish a tensor of zeros, by default float32",
		.examples = { "create a --shape 2,3", "create b --shape 3,2 --dtype bfloat16" },
		.function = command_create,
		.min_operands = 1,
		.max_operands = 1,
		.options = LAYOUT_OPTIONS | MEMORY_OPTIONS | OPTION(PINNED) | POLICY_OPTIONS,
		.required_options = OPTION(SHAPE),
	},
	{
		.name = "reinterpret",
		.other_names = { "view" },
		.synopsis = "reinterpret REF NAME --shape SIZES",
		.summary = "Publish another view of the same memory",
		.examples = { "reinterpret a turned --shape 3,2 --strides 1,3",
	                      "reinterpret a corner --slice 1:,::2" },
		.function = command_reinterpret,
		.min_operands = 2,
		.max_operands = 2,
		.options = LAYOUT_OPTIONS | OPTION(OFFSET) | OPTION(SLICE) | OPTION(CONJUGATE) |
	                   OPTION(NEGATE) | POLICY_OPTIONS,
	},
	{
		.name = "copy",
		.other_names = { "cp" },
		.synopsis = "copy SRC_REF DST_REF",
		.summary = "Copy values, broadcasting and converting",
		.examples = { "copy turned b", "copy a b --reshape" },
		.function = command_copy,
		.min_operands = 2,
		.max_operands = 2,
		.options = OPTION(RESHAPE),
	},
	{
		.name = "delete",
		.other_names = { "rm", "remove", "del", "unpublish" },
		.synopsis = "delete NAME... | --all",
		.summary = "Drop names; readers keep what they hold",
		.examples = { "delete turned corner" },
		.function = command_delete,
		.min_operands = 1,
		.max_operands = INT_MAX,
		.options = OPTION(ALL),
	},
	{
		.name = "load",
		.other_names = { "import", "publish" },
		.synopsis = "load FILE|FOLDER NAME",
		.summary = "Publish a model, whole or not at all",
		.details = "It reads a safetensors file, a Hugging Face folder, sharded or not,\n"
			   "or a .npy file. --dtype casts floating tensors only, and refuses a\n"
			   "quantised model unless --keep is given; --keep '' keeps no key.\n"
			   "FILE - is standard input. A pipe that ends early publishes nothing.",
		.examples = { "load model.safetensors model --dtype bfloat16",
	                      "load gpt2/ gpt2 --once --evict cache" },
		.function = command_load,
		.check = standard_input_check,
		.min_operands = 2,
		.max_operands = 2,
		.options = OPTION(DTYPE) | MEMORY_OPTIONS | OPTION(IF_VERSION) | OPTION(ONCE) |
	                   OPTION(KEEP) | OPTION(VARIANT) | POLICY_OPTIONS,
	},
	{
		.name = "update",
		.other_names = { "patch", "merge" },
		.synopsis = "update [FILE|FOLDER] NAME",
		.summary = "Replace, add or remove some of a name's tensors",
		.details =
			"The file's tensors and metadata go into a new version, which shares the\n"
			"rest with the old. A replaced floating key keeps its dtype, unless\n"
			"--dtype gives another, or --keep asks for the file's.\n"
			"FILE - is standard input.",
		.examples = { "update step-2000.safetensors model",
	                      "update model --remove wte.weight" },
		.function = command_update,
		.check = standard_input_check,
		.min_operands = 1,
		.max_operands = 2,
		.options = OPTION(REMOVE) | OPTION(IF_VERSION) | OPTION(DTYPE) | OPTION(KEEP) |
	                   OPTION(VARIANT),
	},
	{
		.name = "save",
		.other_names = { "export", "dump" },
		.synopsis = "save NAME|REF FILE",
		.summary = "Write a .safetensors or .npy file",
		.details =
			"FILE's extension says which. A .safetensors file keeps the metadata;\n"
			"a .npy file holds one tensor. An old FILE stays until the new is whole.\n"
			"FILE - is standard output, which gets safetensors.",
		.examples = { "save model copy.safetensors", "save a a.npy" },
		.function = command_save,
		.check = standard_output_check,
		.min_operands = 2,
		.max_operands = 2,
	},
	{
		.name = "evict",
		.other_names = { "spill", "offload", "unload" },
		.synopsis = "evict NAME [--to cpu|disk]",
		.summary = "Move a name out of memory, or off its GPU",
		.details =
			"It fails while anybody holds the name's memory. An open brings it back.\n"
			"The disk is the daemon's --state-dir.",
		.examples = { "evict model --to cpu" },
		.function = command_evict,
		.min_operands = 1,
		.max_operands = 1,
		.options = OPTION(TO),
	},
	{
		.name = "prefetch",
		.other_names = { "warm", "restore", "fetch" },
		.synopsis = "prefetch NAME",
		.summary = "Bring an evicted name back",
		.details = "It returns once the name is on its device.",
		.examples = { "prefetch model" },
		.function = command_prefetch,
		.min_operands = 1,
		.max_operands = 1,
	},
	{
		.name = "show",
		.other_names = { "cat", "get", "inspect", "describe" },
		.synopsis = "show REF",
		.summary = "Describe a tensor and print its values",
		.examples = { "show a", "show model:mlp.weight --json" },
		.function = command_show,
		.min_operands = 1,
		.max_operands = 1,
	},
	{
		.name = "ls",
		.other_names = { "list", "names", "dir" },
		.synopsis = "ls [-l] [NAME]",
		.summary = "List the names, or one bundle's tensors",
		.details = "Listing an evicted name's tensors brings it back; -l moves nothing.",
		.examples = { "ls -l", "ls model" },
		.function = command_ls,
		.max_operands = 1,
		.options = OPTION(LONG),
	},
	{
		.name = "wait",
		.synopsis = "wait NAME",
		.summary = "Wait for a name, or a newer version",
		.details = "It prints the version. Without --timeout it waits for ever.\n"
			   "With --timeout it also waits for a daemon to appear.",
		.examples = { "wait model --timeout 600" },
		.function = command_wait,
		.min_operands = 1,
		.max_operands = 1,
		.options = OPTION(NEWER_THAN) | OPTION(TIMEOUT),
	},
	{
		.name = "status",
		.other_names = { "info" },
		.synopsis = "status",
		.summary = "Say what the daemon holds",
		.examples = { "status --json" },
		.function = command_status,
	},
	{
		.name = "devices",
		.synopsis = "devices",
		.summary = "List the daemon's devices and their memory",
		.examples = { "devices" },
		.function = command_devices,
	},
	{
		.name = "clients",
		.other_names = { "ps" },
		.synopsis = "clients",
		.summary = "List who holds how much, and which versions",
		.details = "EXCLUSIVE is what the client's exit would free.",
		.examples = { "clients" },
		.function = command_clients,
	},
	{
		.name = "channels",
		.other_names = { "streams", "topics" },
		.synopsis = "channels",
		.summary = "List the channels, with rates, drops and each reader's lag",
		.details = "It measures for half a second. LAG counts the frames that are not read "
			   "yet.",
		.examples = { "channels", "channels --interval 0.1 --json" },
		.function = command_channels,
		.options = OPTION(INTERVAL),
	},
	{
		.name = "top",
		.synopsis = "top",
		.summary = "Watch memory, names, channels and clients",
		.details = "Ctrl-C ends it. With --json, or no terminal, it prints one frame.",
		.examples = { "top --interval 0.5" },
		.function = command_top,
		.options = OPTION(INTERVAL),
	},
	{
		.name = "metrics",
		.synopsis = "metrics",
		.summary = "Print counters and gauges for Prometheus",
		.examples = { "metrics >tcopy.prom" },
		.function = command_metrics,
	},
	{
		.name = "revoke",
		.synopsis = "revoke --gone | --pid PID",
		.summary = "Free what was sent and never received",
		.details = "It ends your tokens and queue items that nobody has attached.",
		.examples = { "revoke --gone" },
		.function = command_revoke,
		.options = OPTION(GONE) | OPTION(PID),
	},
	{
		.name = "doctor",
		.synopsis = "doctor",
		.summary = "Try everything out, and say what to fix",
		.details = "--timeout is for each check, and by default 30.",
		.examples = { "doctor", "run -- tcopyctl doctor" },
		.function = command_doctor,
		.options = OPTION(TIMEOUT),
		.needs_no_client = true,
	},
	{
		.name = "run",
		.other_names = { "start", "exec" },
		.synopsis = "run -- COMMAND...",
		.summary = "Run a command with a private daemon",
		.examples = { "run -- bash", "run --memory-limit cpu=1G -- tcopyctl devices" },
		.function = command_run,
		.min_operands = 1,
		.max_operands = INT_MAX,
		.options = DAEMON_OPTIONS,
		.runs_program = true,
		.needs_no_client = true,
	},
	{
		.name = "stop",
		.other_names = { "kill", "shutdown", "quit" },
		.synopsis = "stop",
		.summary = "End your daemon; only persistent names last",
		.details = "It returns once the socket is free.",
		.examples = { "stop" },
		.function = command_stop,
	},
};

const struct command *command_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(name, commands[i].name) == 0)
			return &commands[i];
	return NULL;
}

const char *command_find_nearest(const char *word)
{
	struct spelling spelling = spelling_begin(word);

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		for (size_t j = 0; j < MAX_OTHER_NAMES && commands[i].other_names[j]; j++)
			if (strcasecmp(word, commands[i].other_names[j]) == 0)
				return commands[i].name;
		spelling_consider(&spelling, commands[i].name);
	}
	return spelling.nearest;
}

void commands_print_summary(FILE *stream)
{
	fputs("Usage: tcopyctl COMMAND [ARGUMENT]... [OPTION]...\n\nCommands:\n", stream);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-35s %s\n", commands[i].synopsis, commands[i].summary);
	fputs("\n" REF_HELP "\n`tcopyctl COMMAND --help` gives a command's options and examples.\n",
	      stream);
}

void command_print_help(const struct command *command)
{
	static const char *const general[MAX_EXAMPLES] = { "run -- bash", "load --help" };
	const char *const *examples = command ? command->examples : general;
	option_set options = COMMON_OPTIONS | (command ? command->options : 0);

	if (command && command->runs_program)
		options &= ~OPTION(SOCKET);

	if (command) {
		printf("Usage: tcopyctl %s\n\n%s.\n", command->synopsis, command->summary);
		if (command->details)
			puts(command->details);
		if (strstr(command->synopsis, "REF"))
			puts(REF_HELP);
	} else {
		commands_print_summary(stdout);
	}
	puts("\nOptions:");
	options_print(options);
	puts("\nExamples:");
	for (size_t i = 0; i < MAX_EXAMPLES && examples[i]; i++)
		printf("  tcopyctl %s\n", examples[i]);
}
