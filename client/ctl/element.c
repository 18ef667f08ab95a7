#include "client/ctl/element.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum kind {
	KIND_BITS,
	KIND_BOOL,
	KIND_UNSIGNED,
	KIND_SIGNED,
	KIND_REAL,
	KIND_COMPLEX
};

struct real_text {
	char chars[32];
};

static enum kind kind_of(tcopy_dtype dtype)
{
	switch (dtype) {
	case TCOPY_BOOL:
		return KIND_BOOL;
	case TCOPY_UINT8:
	case TCOPY_UINT16:
	case TCOPY_UINT32:
	case TCOPY_UINT64:
		return KIND_UNSIGNED;
	case TCOPY_INT8:
	case TCOPY_INT16:
	case TCOPY_INT32:
	case TCOPY_INT64:
		return KIND_SIGNED;
	case TCOPY_FLOAT32:
	case TCOPY_FLOAT64:
		return KIND_REAL;
	case TCOPY_COMPLEX64:
	case TCOPY_COMPLEX128:
		return KIND_COMPLEX;
	default:
		return KIND_BITS;
	}
}

tcopy_dtype element_readable_dtype(tcopy_dtype dtype)
{
	switch (dtype) {
	case TCOPY_FLOAT16:
	case TCOPY_BFLOAT16:
	case TCOPY_FLOAT8_E4M3FN:
	case TCOPY_FLOAT8_E5M2:
	case TCOPY_FLOAT8_E4M3FNUZ:
	case TCOPY_FLOAT8_E5M2FNUZ:
	case TCOPY_FLOAT8_E8M0FNU:
		return TCOPY_FLOAT32;
	case TCOPY_COMPLEX32:
		return TCOPY_COMPLEX64;
	default:
		return dtype;
	}
}

static double read_real(const void *bytes, size_t size)
{
	double wide;
	float narrow;

	if (size == sizeof(narrow)) {
		memcpy(&narrow, bytes, size);
		return narrow;
	}
	memcpy(&wide, bytes, sizeof(wide));
	return wide;
}

/* With the fewest digits that read back as the same float or double. */
static struct real_text format_real(const void *bytes, size_t size, bool json)
{
	double value = read_real(bytes, size);
	struct real_text text;
	int n_decimals = -1;
	int exponent;

	if (!isfinite(value)) {
		const char *word = isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";

		snprintf(text.chars, sizeof(text.chars), json ? "\"%s\"" : "%s", word);
		return text;
	}

	do
		snprintf(text.chars, sizeof(text.chars), "%.*e", ++n_decimals, value);
	while (value !=
	       (size == sizeof(float) ? strtof(text.chars, NULL) : strtod(text.chars, NULL)));

	exponent = (int)strtol(strchr(text.chars, 'e') + 1, NULL, 10);
	if (exponent >= -4 && exponent < 16)
		snprintf(text.chars, sizeof(text.chars), "%.*f", MAX(n_decimals - exponent, 1),
		         value);
	return text;
}

static struct element_text format_complex(const char *bytes, size_t part_size, bool json)
{
	struct real_text real = format_real(bytes, part_size, json);
	struct real_text imaginary = format_real(bytes + part_size, part_size, json);
	struct element_text text;

	if (json)
		sprintf(text.chars, "[%s, %s]", real.chars, imaginary.chars);
	else
		sprintf(text.chars, "%s%s%sj", real.chars, imaginary.chars[0] == '-' ? "" : "+",
		        imaginary.chars);
	return text;
}

struct element_text element_format(tcopy_dtype dtype, const void *bytes, bool json)
{
	size_t size = tcopy_dtype_size(dtype);
	struct element_text text = { "" };
	uint64_t bits = 0;
	uint64_t sign;

	if (kind_of(dtype) == KIND_COMPLEX)
		return format_complex(bytes, size / 2, json);

	memcpy(&bits, bytes, size);
	switch (kind_of(dtype)) {
	case KIND_BOOL:
		sprintf(text.chars, "%s", bits ? "true" : "false");
		break;
	case KIND_UNSIGNED:
		sprintf(text.chars, "%" PRIu64, bits);
		break;
	case KIND_SIGNED:
		sign = UINT64_C(1) << (8 * size - 1);
		sprintf(text.chars, "%" PRId64, (int64_t)((bits ^ sign) - sign));
		break;
	case KIND_REAL:
		sprintf(text.chars, "%s", format_real(bytes, size, json).chars);
		break;
	default:
		snprintf(text.chars, sizeof(text.chars),
		         json ? "\"0x%0*" PRIx64 "\"" : "0x%0*" PRIx64, 2 * (int)size, bits);
	}
	return text;
}
