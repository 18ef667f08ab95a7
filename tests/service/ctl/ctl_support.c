#include "tests/service/ctl/ctl_support.h"

#include <dirent.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/rig.h"

int scratch_count_files(void)
{
	DIR *folder = opendir(".");
	int n_entries = 0;

	while (readdir(folder))
		n_entries++;
	closedir(folder);
	return n_entries - 2;
}

void file_write(const char *path, const char *json, const void *data, size_t n_data_bytes)
{
	FILE *stream = fopen(path, "w");
	uint64_t length = strlen(json);

	ck_assert(stream);
	fwrite(&length, sizeof(length), 1, stream);
	fputs(json, stream);
	fwrite(data, 1, n_data_bytes, stream);
	ck_assert_int_eq(fclose(stream), 0);
}

const struct file *file_read(const char *path)
{
	static struct file file;
	static char *bytes;
	FILE *stream = fopen(path, "r");
	uint64_t length;
	size_t n_bytes;

	ck_assert(stream);
	fseek(stream, 0, SEEK_END);
	n_bytes = ftell(stream);
	rewind(stream);
	free(bytes);
	bytes = malloc(n_bytes);
	ck_assert_uint_eq(fread(bytes, 1, n_bytes, stream), n_bytes);
	fclose(stream);

	memcpy(&length, bytes, sizeof(length));
	json_decref(file.header);
	file.header = json_loadb(bytes + sizeof(length), length, 0, NULL);
	ck_assert(file.header);
	file.data = bytes + sizeof(length) + length;
	file.n_data_bytes = n_bytes - sizeof(length) - length;
	return &file;
}

void file_assert_tensor(const struct file *file, const char *key, const char *description,
                        const void *bytes, size_t n_bytes)
{
	json_int_t begin, end;
	char found[256] = "";
	const char *dtype;
	json_t *shape;
	int length;

	ck_assert_int_eq(json_unpack(file->header, "{s:{s:s, s:o, s:[II]}}", key, "dtype", &dtype,
	                             "shape", &shape, "data_offsets", &begin, &end),
	                 0);
	length = sprintf(found, "%s ", dtype);
	json_dumpb(shape, found + length, sizeof(found) - length - 1, JSON_COMPACT);
	ck_assert_str_eq(found, description);
	ck_assert_int_eq(end - begin, n_bytes);
	ck_assert_uint_le(end, file->n_data_bytes);
	ck_assert_msg(memcmp(file->data + begin, bytes, n_bytes) == 0, "%s has other bytes", key);
}

static void collect(int fd, char *text, size_t size)
{
	ssize_t n_bytes = pread(fd, text, size - 1, 0);

	ck_assert_int_ge(n_bytes, 0);
	text[n_bytes] = '\0';
	close(fd);
}

const struct outcome *shell(const char *format, ...)
{
	static struct outcome outcome;
	int out = memfd_create("out", MFD_CLOEXEC);
	int err = memfd_create("err", MFD_CLOEXEC);
	va_list arguments;
	char line[4096];
	int wait_status;
	pid_t child;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	child = fork();
	if (child == 0) {
		dup2(out, STDOUT_FILENO);
		dup2(err, STDERR_FILENO);
		execl("/bin/sh", "sh", "-c", line, NULL);
		_exit(EXIT_FAILURE);
	}
	ck_assert_int_eq(waitpid(child, &wait_status, 0), child);
	outcome.status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
	collect(out, outcome.out, sizeof(outcome.out));
	collect(err, outcome.err, sizeof(outcome.err));
	return &outcome;
}

const char *outcome_assert_ok(const struct outcome *outcome)
{
	ck_assert_msg(outcome->status == 0 && !*outcome->err, "status %d: %s", outcome->status,
	              outcome->err);
	return outcome->out;
}

void ctl_assert_fails(const char *arguments, int status, const char *cause)
{
	const struct outcome *outcome = shell("tcopyctl %s", arguments);

	ck_assert_msg(outcome->status == status, "%s: status %d: %s", arguments, outcome->status,
	              outcome->err);
	ck_assert_str_eq(outcome->out, "");
	ck_assert_contains(outcome->err, "tcopyctl: cannot ");
	ck_assert_contains(outcome->err, cause);
}

void assert_json(const char *json, const char *key, const char *expected)
{
	json_t *root = json_loads(json, 0, NULL);
	char *found;

	ck_assert_msg(root, "not JSON: %s", json);
	found = json_dumps(key ? json_object_get(root, key) : root, JSON_COMPACT | JSON_ENCODE_ANY);
	ck_assert_pstr_eq(found, expected);
	free(found);
	json_decref(root);
}

bool is_on_path(const char *program)
{
	for (const char *folder = getenv("PATH"); folder && *folder;) {
		size_t length = strcspn(folder, ":");
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s/%s", (int)length, folder, program);
		if (access(path, X_OK) == 0)
			return true;
		folder += length + (folder[length] == ':');
	}
	return false;
}
