#include "src/base/spelling.h"

#include <ctype.h>
#include <string.h>

#include "src/base/util.h"

#define MAX_LENGTH 255
#define MAX_EDITS 3
/* Under a millisecond. */
#define MAX_STEPS 200000

/* A short word is near too many others. */
struct spelling spelling_begin(const char *typed)
{
	size_t length = strlen(typed);

	return (struct spelling){ .typed = typed,
		                  .length = length,
		                  .n_edits = MIN(length / 3, MAX_EDITS) + 1,
		                  .n_steps_left = length <= MAX_LENGTH ? MAX_STEPS : 0 };
}

static bool is_same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the letter case. */
static size_t count_edits(const char *a, size_t n_a, const char *b, size_t n_b)
{
	size_t rows[3][MAX_LENGTH + 1];

	for (size_t i = 0; i <= n_b; i++) {
		size_t *row = rows[i % 3], *last = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];

		for (size_t j = 0; j <= n_a; j++) {
			if (i == 0 || j == 0) {
				row[j] = i + j;
				continue;
			}
			row[j] = MIN(MIN(last[j], row[j - 1]) + 1,
			             last[j - 1] + !is_same(a[j - 1], b[i - 1]));
			if (i > 1 && j > 1 && is_same(a[j - 1], b[i - 2]) &&
			    is_same(a[j - 2], b[i - 1]))
				row[j] = MIN(row[j], before[j - 2] + 1);
		}
	}
	return rows[n_b % 3][n_a];
}

bool spelling_consider(struct spelling *spelling, const char *candidate)
{
	const char *typed = spelling->typed;
	size_t n_typed = spelling->length;
	size_t length = strlen(candidate);
	size_t n_edits;

	spelling->n_steps_left -= (int64_t)length + 1;
	if (spelling->n_steps_left < 0 ||
	    MAX(length, n_typed) - MIN(length, n_typed) >= spelling->n_edits)
		return spelling->n_steps_left >= 0;

	/* The keys of one model differ only in their middles. */
	for (const char *rest = candidate; n_typed > 0 && length > 0 && *typed == *rest;
	     rest++, typed++) {
		n_typed--;
		length--;
	}
	while (n_typed > 0 && length > 0 &&
	       typed[n_typed - 1] == candidate[typed - spelling->typed + length - 1]) {
		n_typed--;
		length--;
	}
	n_edits = count_edits(typed, n_typed, candidate + (typed - spelling->typed), length);
	spelling->n_steps_left -= (int64_t)(n_typed * length);
	if (n_edits < spelling->n_edits) {
		spelling->nearest = candidate;
		spelling->n_edits = n_edits;
	}
	return true;
}

struct text spelling_hint(const struct spelling *spelling)
{
	struct text hint = { "" };

	if (spelling->nearest)
		text_append(&hint, "; did you mean %s?", text_quote(spelling->nearest).chars);
	return hint;
}
