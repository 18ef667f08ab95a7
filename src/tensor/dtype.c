#include "src/tensor/dtype.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "src/base/error.h"
#include "src/base/text.h"

static const struct {
	const char *name;
	enum dtype_kind kind;
} dtypes[DTYPE_END] = {
#define X(id, number, name, size, kind) [number] = { name, DTYPE_KIND_##kind },
	DTYPES(X)
#undef X
};

const uint8_t dtype_sizes[DTYPE_END] = {
#define X(id, number, name, size, kind) [number] = (size),
	DTYPES(X)
#undef X
};

static const struct {
	const char *name;
	enum dtype dtype;
} aliases[] = {
	{ "half", DTYPE_FLOAT16 },
	{ "double", DTYPE_FLOAT64 },
	{ "long", DTYPE_INT64 },
	{ "short", DTYPE_INT16 },
	{ "fp16", DTYPE_FLOAT16 },
	{ "f16", DTYPE_FLOAT16 },
	{ "bf16", DTYPE_BFLOAT16 },
	{ "fp32", DTYPE_FLOAT32 },
	{ "f32", DTYPE_FLOAT32 },
	{ "fp64", DTYPE_FLOAT64 },
	{ "f64", DTYPE_FLOAT64 },
	{ "chalf", DTYPE_COMPLEX32 },
	{ "cdouble", DTYPE_COMPLEX128 },
	/* These need their prefix: NumPy gives the bare names twice the width. */
	{ "torch.float", DTYPE_FLOAT32 },
	{ "torch.int", DTYPE_INT32 },
	{ "torch.cfloat", DTYPE_COMPLEX64 },
};

int dtype_from_number(int64_t number, enum dtype *dtype, struct error *error)
{
	if (number <= DTYPE_NONE || number >= DTYPE_END)
		return error_set(error, ERROR_INVALID_ARGUMENT, "unknown dtype number %" PRId64,
		                 number);

	*dtype = (enum dtype)number;
	return 0;
}

int dtype_from_name(const char *name, enum dtype *dtype, struct error *error)
{
	struct text trimmed = text_trim(name);
	const char *bare = trimmed.chars;

	if (strncasecmp(bare, "torch.", strlen("torch.")) == 0)
		bare += strlen("torch.");

	for (int i = DTYPE_NONE + 1; i < DTYPE_END; i++) {
		if (strcasecmp(bare, dtypes[i].name) == 0) {
			*dtype = (enum dtype)i;
			return 0;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		if (strcasecmp(bare, aliases[i].name) == 0 ||
		    strcasecmp(trimmed.chars, aliases[i].name) == 0) {
			*dtype = aliases[i].dtype;
			return 0;
		}
	}
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "unknown dtype %s: use a name with its width, such as float32, bfloat16 "
	                 "or int64",
	                 text_quote(name).chars);
}

const char *dtype_name(enum dtype dtype)
{
	return dtypes[dtype].name;
}

enum dtype_kind dtype_kind(enum dtype dtype)
{
	return dtypes[dtype].kind;
}

bool dtype_converts(enum dtype to, enum dtype from)
{
	return to == from ||
	       (dtype_kind(to) != DTYPE_KIND_OPAQUE && dtype_kind(from) != DTYPE_KIND_OPAQUE);
}
