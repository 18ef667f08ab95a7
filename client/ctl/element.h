/* One element of a tensor, as text for people or as JSON. */
#pragma once

#include <tcopy.h>

struct element_text {
	char chars[80];
};

/* The dtype to read a tensor of @dtype as, which C has a type for if it is a number. */
tcopy_dtype element_readable_dtype(tcopy_dtype dtype);

/*
 * A dtype that does not convert comes out as its bits in hexadecimal. JSON has no number for those,
 * for NaN or for the infinities, so there they are strings.
 */
struct element_text element_format(tcopy_dtype dtype, const void *bytes, bool json);
