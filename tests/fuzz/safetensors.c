/*
 * A safetensors file, or else an index and the shards "a" and "b", with SEPARATOR between them.
 * Few mutations would keep a header's length right, so a length of 0 means up to the first NUL.
 */
#include <string.h>

#include "client/files/safetensors.h"
#include "tests/fuzz/files.h"

#define SEPARATOR "<shard>"

static struct scratch_file shards[2], index_file, copy;

static void set_shard(const struct scratch_file *file, const uint8_t *input, size_t n_bytes)
{
	static const char no_length[SAFETENSORS_LENGTH_BYTES];

	scratch_file_set(file, input, n_bytes);
	if (n_bytes > sizeof(no_length) && memcmp(input, no_length, sizeof(no_length)) == 0)
		scratch_file_put_number(file, 0,
		                        strnlen((const char *)input + sizeof(no_length),
		                                n_bytes - sizeof(no_length)),
		                        sizeof(no_length));
}

/* Takes the bytes before the next separator off the input, with it, and gives their number. */
static size_t take_part(const uint8_t **input, size_t *n_bytes)
{
	const uint8_t *separator = memmem(*input, *n_bytes, SEPARATOR, strlen(SEPARATOR));
	size_t length = separator ? (size_t)(separator - *input) : *n_bytes;
	size_t n_taken = MIN(length + strlen(SEPARATOR), *n_bytes);

	*input += n_taken;
	*n_bytes -= n_taken;
	return length;
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	scratch_file_init(&shards[0], "a");
	scratch_file_init(&shards[1], "b");
	scratch_file_init(&index_file, "index.json");
	scratch_file_init(&copy, "copy.safetensors");
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes)
{
	const uint8_t *part = input;
	size_t length = take_part(&input, &n_bytes);

	if (n_bytes == 0) {
		set_shard(&shards[0], part, length);
		files_try(&shards[0], &copy);
		return 0;
	}

	scratch_file_set(&index_file, part, length);
	for (size_t i = 0; i < ARRAY_SIZE(shards); i++) {
		part = input;
		set_shard(&shards[i], part, take_part(&input, &n_bytes));
	}
	files_try(&index_file, &copy);
	return 0;
}
