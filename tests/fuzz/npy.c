/* A .npy file. Few mutations would keep a header's length right, so 0 means up to a line's end. */
#include <string.h>

#include "client/files/npy.h"
#include "tests/fuzz/files.h"

#define LENGTH_OFFSET (NPY_MAGIC_BYTES + 2)

static struct scratch_file file, copy;

static void fill_in_length(const uint8_t *input, size_t n_bytes)
{
	size_t length_bytes = input[NPY_MAGIC_BYTES] == 1 ? 2 : 4;
	const uint8_t *header = input + LENGTH_OFFSET + length_bytes;
	const uint8_t *end = memchr(header, '\n', (size_t)(input + n_bytes - header));

	if (end && memcmp(input + LENGTH_OFFSET, "\0\0\0\0", length_bytes) == 0)
		scratch_file_put_number(&file, LENGTH_OFFSET, (uint64_t)(end + 1 - header),
		                        length_bytes);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	scratch_file_init(&file, "input.npy");
	scratch_file_init(&copy, "copy.npy");
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes)
{
	scratch_file_set(&file, input, n_bytes);
	if (n_bytes > LENGTH_OFFSET + sizeof(uint32_t))
		fill_in_length(input, n_bytes);
	files_try(&file, &copy);
	return 0;
}
