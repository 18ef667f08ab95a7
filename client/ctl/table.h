/* Columns of text, each as wide as its widest cell. */
#pragma once

#include "client/ctl/output.h"

struct table {
	const char *alignments; /* 'l' or 'r' for each column */
	json_t *cells;
};

/* @headings has one for each of the @alignments. */
struct table table_start(const char *alignments, const char *const *headings);

/* Adds the next cell, row by row, and makes it printable. */
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table and frees it. */
void table_finish(struct table *table);
