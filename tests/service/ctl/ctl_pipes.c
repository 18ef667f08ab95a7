/* load, update and save on standard input and output, and on paths that are pipes. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "src/base/text.h"
#include "tests/service/ctl/ctl_terminal.h"
#include "tests/service/formats/support.h"

#define TIED(metadata)                                                               \
	"{\"__metadata__\":{" metadata "}," ENTRY("b", "F32", "1", "4,8") "," ENTRY( \
		"a", "F32", "1", "0,4") "," ENTRY("c", "F32", "1", "8,12") "}"

/* Not a multiple of what is read at a time, so that the two are cut into unlike parts. */
#define HALF_BYTES (9 * MIB + 1028)

static const int interrupts[] = { SIGINT, SIGTERM };

/* Writes "a" and "b", which the metadata ties. They are equal if @last is 0. */
static void write_halves(const char *path, uint8_t last)
{
	uint8_t *data = malloc(2 * HALF_BYTES);
	char header[512];

	snprintf(header, sizeof(header),
	         "{\"__metadata__\":{\"b\":\"a\"}," ENTRY("a", "F32", "%d", "0,%d") "," ENTRY(
			 "b", "F32", "%d", "%d,%d") "}",
	         (int)HALF_BYTES / 4, (int)HALF_BYTES, (int)HALF_BYTES / 4, (int)HALF_BYTES,
	         2 * (int)HALF_BYTES);
	for (int i = 0; i < HALF_BYTES / 4; i++)
		((float *)data)[i] = (float)i;
	memcpy(data + HALF_BYTES, data, HALF_BYTES);
	data[2 * HALF_BYTES - 4] ^= last;
	file_write(path, header, data, 2 * HALF_BYTES);
	free(data);
}

static int64_t size_of(const char *path)
{
	struct stat status;

	ck_assert_int_eq(stat(path, &status), 0);
	return status.st_size;
}

/* Runs the command on the file "in" and on a pipe of it, and compares the two results. */
static void check_same_as_file(const char *command, const char *options)
{
	shell_ok("tcopyctl %s in file %s", command, options);
	shell_ok("tcopyctl save file file.safetensors && tcopyctl delete file");
	shell_ok("cat in | tcopyctl %s - pipe %s && tcopyctl save pipe - | cmp - file.safetensors",
	         command, options);
}

static void check_load(const char *options, int n_storages)
{
	struct text all = { "" };

	text_append(&all, "--device %s %s", rig.device, options);
	check_same_as_file("load", all.chars);
	ck_assert_soon(rig_status("storages") == n_storages);
}

TEST(a_pipe_ties_and_casts_as_a_file_does)
{
	static const struct {
		const char *json;
		float values[3];
		int n_storages;
		const char *options;
	} files[] = {
		{ TIED("\"b\":\"a\",\"note\":\"x\",\"d.w\":\"b\""), { 1, 1, 1 }, 2, "" },
		{ TIED("\"b\":\"a\""), { 1, 2, 1 }, 3, "" },
		{ TIED("\"a\":\"b\",\"b\":\"c\",\"c\":\"a\""), { 1, 1, 1 }, 1, "--dtype float16" },
		/* These two are equal only after the cast. */
		{ TIED("\"b\":\"a\""), { 1, 1.0001F, 1 }, 3, "--dtype bfloat16" },
		{ TIED("\"b\":\"a\""), { 1.1F, 1.1F, 2 }, 2, "--dtype bfloat16 --keep a" },
		{ TIED("\"b\":\"a\",\"d.w\":\"a\""),
		  { 1.1F, 1.1F, 2 },
		  2,
		  "--dtype bfloat16 --keep b" },
		{ TIED("\"b\":\"a\""), { 1.1F, 1.2F, 2 }, 3, "--dtype bfloat16 --keep b" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		file_write("in", files[i].json, files[i].values, sizeof(files[i].values));
		check_load(files[i].options, files[i].n_storages);
	}
}

TEST(a_large_tie_takes_no_lasting_memory_and_one_bit_breaks_it)
{
	write_halves("in", 0);
	check_load("", 1);
	shell_ok("tcopyctl save pipe - | tcopyctl load - pipe --device %s", rig.device);
	ck_assert_soon(rig_status("storages") == 1 && rig_bytes_used() < HALF_BYTES + MIB);

	write_halves("in", 1);
	check_load("--dtype bfloat16", 2);
}

TEST(an_update_reads_standard_input)
{
	const float values[] = { 1.1F, 1.1F, 3 };

	file_write("old", TIED(""), counting, 12);
	file_write("in", TIED("\"b\":\"a\""), values, sizeof(values));
	for (int i = 0; i < 2; i++) {
		shell_ok("for name in file pipe; do tcopyctl load old $name --device %s --dtype "
		         "bfloat16 --keep '%s'; done",
		         rig.device, i ? "b" : "");
		check_same_as_file("update", "");
		ck_assert_soon(rig_status("storages") == 2 + i);
	}
}

HOST_TEST(a_long_header_passes_through_a_pipe)
{
	char *header;
	size_t n_bytes;
	FILE *stream = open_memstream(&header, &n_bytes);

	fprintf(stream, "{\"__metadata__\":{\"long\":\"%*s\"}", (int)MIB, "");
	for (int i = 0; i < 3000; i++)
		fprintf(stream, "," ENTRY("w%d", "U8", "0", "0,0"), i);
	fputs("," ENTRY("w", "F32", "2", "0,8") "}", stream);
	fclose(stream);
	file_write("in", header, counting, 8);
	free(header);
	check_same_as_file("load", "");
}

HOST_TEST(the_options_of_a_load_apply_to_a_pipe)
{
	file_write("in", PAIR, counting, 8);
	assert_json(shell_ok("cat in | tcopyctl load - m --if-version 0 --mode 640 --json"),
	            "version", "1");
	assert_json(shell_ok("tcopyctl show m:w --json"), "mode", "\"0640\"");
	ck_assert_contains(shell_ok("tcopyctl ls -l"), "standard input");
	ctl_assert_fails("load - m --if-version 0 <in", 1, "cannot load standard input: ");
	ctl_assert_fails("load in m --once", 1, "'standard input'");

	ctl_assert_fails("load - m --once <in", 2, "--once does not go with standard input");
	ctl_assert_fails("update - m --variant v <in", 2, "--variant does not go with");
	ctl_assert_fails("save m - --json", 2, "--json does not go with standard output");
	ctl_assert_fails("load - m <&-", 2, "standard input is closed");
	ctl_assert_fails("save m - >&-", 2, "standard output is closed");
	ctl_assert_fails("save m - >/dev/full", 1, "No space left");
	shell_ok("mkfifo fifo");
	ctl_assert_fails("load fifo m --once", 1, "once does not go with a pipe");
}

HOST_TEST(files_and_paths_of_pipes_serve_too)
{
	static const char *const lines[] = {
		"tcopyctl load - n <in",
		"{ echo skipped; cat in; } >late; { read line; tcopyctl load - n; } <late",
		"cp in ./- && tcopyctl load ./- n",
		"tcopyctl save m:w - | tcopyctl load /dev/stdin n",
		"tcopyctl save m /dev/stdout >out && tcopyctl load out n",
		"tcopyctl save m fifo & tcopyctl load fifo n && wait $!",
		"tcopyctl save m - >fifo & tcopyctl load - n <fifo && wait $!",
	};

	file_write("in", PAIR, counting + 1, 8);
	shell_ok("mkfifo fifo && tcopyctl load in m");
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		shell_ok("%s", lines[i]);
		ck_assert_str_eq(summarise("n"), "w=1");
		shell_ok("tcopyctl delete n");
	}
}

TEST(a_npy_file_passes_through_a_pipe)
{
	write_halves("halves", 0);
	shell_ok("tcopyctl load halves m && tcopyctl save m:a in.npy && mv in.npy in && tcopyctl "
	         "delete m");
	check_load("", 1);
	ck_assert_contains(shell("head -c 5000 in | tcopyctl load - pipe")->err,
	                   "bytes, but has 5000");
}

/* Gives the message. Version 1 of "m" must be all that the daemon holds, before and after. */
static const char *load_in_vain(const char *producer, const char *options)
{
	static struct text message;
	const struct outcome *outcome = shell("%s | tcopyctl load - m --device %s %s", producer,
	                                      rig.device, options);

	ck_assert_int_eq(outcome->status, 1);
	message = (struct text){ "" };
	text_append(&message, "%s", outcome->err);
	ck_assert_soon(rig_status("storages") == 1);
	ck_assert_str_eq(shell_ok("tcopyctl wait m"), "1\n");
	return message.chars;
}

TEST(a_pipe_that_ends_early_or_late_publishes_nothing)
{
	int64_t n_bytes, n_header_bytes;

	write_halves("in", 0);
	n_bytes = size_of("in");
	n_header_bytes = n_bytes - 2 * HALF_BYTES;
	shell_ok("tcopyctl create m --shape 1");
	ck_assert_contains(load_in_vain("head -c 5 in", ""), "cut short: it has 5 bytes");

	const int64_t cuts[] = { 9,    n_header_bytes - 1,          n_header_bytes,
		                 1000, n_header_bytes + HALF_BYTES, n_bytes - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
		bool is_in_header = cuts[i] < n_header_bytes;
		struct text producer = { "" }, sizes = { "" };

		text_append(&producer, "head -c %" PRId64 " in", cuts[i]);
		text_append(&sizes, " %" PRId64 " bytes, but %shas %" PRId64 "\n",
		            is_in_header ? n_header_bytes : n_bytes, is_in_header ? "it " : "",
		            cuts[i]);
		ck_assert_contains(load_in_vain(producer.chars, i % 2 ? "--dtype float16" : ""),
		                   sizes.chars);
	}
	ck_assert_contains(load_in_vain("cat in /dev/zero 2>/dev/null", ""), "has trailing bytes");
}

HOST_TEST(a_pipe_of_something_else_is_told_for_what_it_is)
{
	static const char *const producers[][2] = {
		{ "true", "cannot load standard input: the file is empty" },
		{ "echo '<!DOCTYPE html>'", "an HTML page" },
		{ "echo version https://git-lfs.github.com/spec/v1", "a Git LFS pointer" },
		{ "printf '\\037\\213\\010'", "gzip" },
		{ "printf '\\200\\002}q(X.weight'", "a pickle checkpoint" },
		{ "cat long", "has trailing bytes" },
		{ "head -c 600 wide", "its header alone needs 1008 bytes, but it has 600" },
	};
	char wide[1001];

	snprintf(wide, sizeof(wide), "%-1000s", PAIR);
	file_write("wide", wide, counting, 8);
	file_write("long", PAIR, counting, 9);
	shell_ok("tcopyctl create m --shape 1");
	for (size_t i = 0; i < ARRAY_SIZE(producers); i++)
		ck_assert_contains(load_in_vain(producers[i][0], ""), producers[i][1]);
}

HOST_TEST(a_terminal_is_neither_read_nor_written)
{
	static const char *const lines[] = { "load - m <&2", "save m - >&2" };

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		struct job *job = job_start(80, "", lines[i]);

		ck_assert_int_eq(job_finish(job), W_EXITCODE(2, 0));
		ck_assert_contains(job->screen, "is a terminal");
	}
}

HOST_TEST(a_save_whose_reader_goes_fails_and_says_so)
{
	const struct outcome *outcome;

	shell_ok("tcopyctl create m --shape 4000000");
	outcome = shell("{ tcopyctl save m -; echo $? >&2; } | head -c 1 >/dev/null");
	ck_assert_contains(outcome->err, "tcopyctl: cannot save to standard output: ");
	ck_assert_contains(outcome->err, "the reader closed the pipe before the end\n1\n");
}

static int count_waiting_bytes(int fd)
{
	int n_bytes;

	ck_assert_int_eq(ioctl(fd, FIONREAD, &n_bytes), 0);
	return n_bytes;
}

/* It holds both ends, so the pipe stalls and never ends. */
static int open_fifo(void)
{
	int fd;

	shell_ok("rm -f fifo && mkfifo fifo");
	fd = open("fifo", O_RDWR | O_CLOEXEC);
	ck_assert_int_ge(fd, 0);
	return fd;
}

static void interrupt(struct job *job, int number)
{
	ck_assert_soon(job_catches(job, SIGTERM));
	kill(job->pid, number);
	ck_assert_int_eq(job_finish(job), W_EXITCODE(0, number));
	ck_assert_ptr_null(strstr(job->screen, "cannot"));
}

TEST_LOOP(a_signal_ends_a_load_from_a_stalled_pipe, 2)
{
	struct text arguments = { "" };
	int fifo = open_fifo();
	struct job *job;

	write_halves("in", 0);
	shell_ok("tcopyctl create m --shape 1 && head -c %d in >fifo", _i ? 1000 : 20);
	text_append(&arguments, "load - m --device %s <fifo", rig.device);
	job = job_start(80, "", arguments.chars);
	ck_assert_soon(count_waiting_bytes(fifo) == 0);
	interrupt(job, interrupts[_i]);
	ck_assert_soon(rig_status("storages") == 1);
	ck_assert_str_eq(shell_ok("tcopyctl wait m"), "1\n");
	close(fifo);
}

HOST_TEST(a_signal_ends_a_save_to_a_stalled_pipe)
{
	shell_ok("tcopyctl create m --shape 4000000 && mkfifo unread");
	for (size_t i = 0; i < ARRAY_SIZE(interrupts); i++) {
		int fifo = open_fifo();
		struct job *job = job_start(80, "", "save m - >fifo");

		ck_assert_soon(count_waiting_bytes(fifo) > 4096);
		interrupt(job, interrupts[i]);
		close(fifo);
	}
	interrupt(job_start(80, "", "save m unread"), SIGINT);
	interrupt(job_start(80, "", "load unread m"), SIGINT);
}

HOST_TEST(a_pipe_has_a_progress_bar)
{
	struct job *job;

	shell_ok("tcopyctl create m --shape 4000000 && mkfifo fifo");
	job = job_start(80, "tcopyctl save m - >fifo 2>/dev/null &", "load - n <fifo");
	ck_assert_int_eq(job_finish(job), 0);
	ck_assert_contains(job->screen, "100% of 15.3 MiB");
}
