/* Columns of text, each as wide as its widest cell. An outsize cell shifts only its own row. */
#pragma once

#include "client/ctl/output.h"

struct columns {
	const char *alignments; /* 'l' or 'r' for each column */
	json_t *cells;
};

/* @headings has one for each of the @alignments. */
struct columns columns_start(const char *alignments, const char *const *headings);

/* Adds the next cell, row by row, and makes it printable. */
void columns_add(struct columns *columns, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table and frees it. */
void columns_finish(struct columns *columns);
