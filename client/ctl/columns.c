#include "client/ctl/columns.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#define MAX_COLUMNS 16
#define MAX_ALIGNED_WIDTH 120

struct columns columns_start(const char *alignments, const char *const *headings)
{
	struct columns columns = { alignments, json_array() };

	for (size_t i = 0; alignments[i]; i++)
		columns_add(&columns, "%s", headings[i]);
	return columns;
}

void columns_add(struct columns *columns, const char *format, ...)
{
	struct phrase cell;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cell.chars, sizeof(cell.chars), format, arguments);
	va_end(arguments);
	json_array_append_new(columns->cells, json_string_nocheck(printable(cell.chars).chars));
}

/* On a terminal, where a character may take two columns or none. */
static int width_of(const json_t *cell)
{
	wchar_t wide[sizeof(struct phrase)];

	return wcswidth(wide, mbstowcs(wide, json_string_value(cell), ARRAY_SIZE(wide)));
}

void columns_finish(struct columns *columns)
{
	size_t n_columns = strlen(columns->alignments);
	int widths[MAX_COLUMNS] = { 0 };
	const json_t *cell;
	size_t i;

	assert(n_columns > 0 && n_columns <= MAX_COLUMNS);
	json_array_foreach(columns->cells, i, cell) {
		int width = width_of(cell);

		if (width <= MAX_ALIGNED_WIDTH)
			widths[i % n_columns] = MAX(widths[i % n_columns], width);
	}

	json_array_foreach(columns->cells, i, cell) {
		size_t column = i % n_columns;
		int width = width_of(cell);
		int padding = MAX(widths[column] - width, 0);
		int before = columns->alignments[column] == 'r' ? padding : 0;

		printf("%*s%s", before, "", json_string_value(cell));
		if (column + 1 < n_columns)
			printf("%*s", padding - before + 2, "");
		else
			putchar('\n');
	}
	json_decref(columns->cells);
}
