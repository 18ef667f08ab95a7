#include "client/ctl/parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const sharing_words[] = {
	[TCOPY_SHARING_AUTO] = "auto",
	[TCOPY_SHARING_MEMFD] = "memfd",
	[TCOPY_SHARING_VMM] = "vmm",
	[TCOPY_SHARING_IPC] = "ipc",
};

static const char *skip_space(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Steps over @word, in any letter case, and the space after it, if that is what comes next. */
static bool skip_word(const char **text, const char *word)
{
	if (strncasecmp(*text, word, strlen(word)) != 0)
		return false;

	*text = skip_space(*text + strlen(word));
	return true;
}

const char *parse_dims(const char *text, struct dims *dims)
{
	static const char *const expected = "expected whole numbers, as in 2,3 or 2x3 or [2, 3]";
	struct dims parsed = { 0 };
	const char *closer = "";
	bool wants_more = false;

	text = skip_space(text);
	if (skip_word(&text, "["))
		closer = "]";
	else if (skip_word(&text, "("))
		closer = ")";

	while (wants_more || *text != *closer) {
		char *end;

		if (text[0] == '-' && isdigit((unsigned char)text[1]))
			return "a number is negative";
		if (!isdigit((unsigned char)*text))
			return expected;
		if (text[0] == '0' && isdigit((unsigned char)text[1]))
			return "a number starts with 0: commas separate dimensions, not thousands";
		if (parsed.rank == 0 && strncasecmp(text, "0x", 2) == 0)
			return "0x looks like hexadecimal: write decimal numbers, or 0,N for no "
			       "rows";
		if (parsed.rank == TCOPY_MAX_RANK)
			return "the rank is over the limit of 32";

		errno = 0;
		parsed.values[parsed.rank++] = strtoll(text, &end, 10);
		if (errno == ERANGE)
			return "a number overflows 64 bits";

		/* Only a comma may come last, as in Python's (2,). */
		text = skip_space(end);
		wants_more = skip_word(&text, "x") || skip_word(&text, "×");
		if (!wants_more && !skip_word(&text, ",") && *text != *closer)
			return expected;
	}
	if (!skip_word(&text, closer) || *text != '\0')
		return expected;

	*dims = parsed;
	return NULL;
}

#define EXPECTED_SLICES "expected slices and indices as in Python, such as 1:,::2 or ...,0"

/* Steps over a number, if that is what comes next. Sets errno if it overflows. */
static bool skip_number(const char **text, int64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)(*text)[**text == '-']))
		return false;

	*number = strtoll(*text, &end, 10);
	*text = skip_space(end);
	return true;
}

static const char *read_slice(const char **text, struct slice *slice)
{
	bool has_start;

	*slice = (struct slice){ .stop = INT64_MAX, .step = 1 };
	errno = 0;
	has_start = skip_number(text, &slice->start);
	slice->is_index = !skip_word(text, ":");
	if (!slice->is_index) {
		skip_number(text, &slice->stop);
		if (skip_word(text, ":"))
			skip_number(text, &slice->step);
	}

	if (slice->is_index && !has_start)
		return EXPECTED_SLICES;
	if (errno == ERANGE)
		return "a number overflows 64 bits";
	return slice->step > 0 ? NULL : "a step must be positive";
}

const char *parse_slices(const char *text, struct slices *slices)
{
	struct slices parsed = { .n_leading = TCOPY_MAX_RANK };
	bool has_ellipsis = false;
	const char *problem = NULL;
	const char *closer;

	text = skip_space(text);
	closer = skip_word(&text, "[") ? "]" : "";
	do {
		if (skip_word(&text, "...")) {
			problem = has_ellipsis ? "there may be only one ..." : NULL;
			has_ellipsis = true;
			parsed.n_leading = parsed.count;
		} else if (parsed.count == TCOPY_MAX_RANK) {
			problem = "the rank is over the limit of 32";
		} else {
			problem = read_slice(&text, &parsed.items[parsed.count++]);
		}
	} while (!problem && skip_word(&text, ",") && *text != *closer);

	if (problem)
		return problem;
	if (!skip_word(&text, closer) || *text != '\0')
		return EXPECTED_SLICES;

	*slices = parsed;
	return NULL;
}

const char *parse_offset(const char *text, int64_t *offset)
{
	int64_t value;
	char *end;

	errno = 0;
	value = strtoll(text, &end, 10);
	if (end == text || *skip_space(end) != '\0')
		return "expected a whole number of elements";
	if (errno == ERANGE)
		return "it overflows 64 bits";

	*offset = value;
	return NULL;
}

const char *parse_version(const char *text, uint64_t *version)
{
	uint64_t value;
	char *end;

	text = skip_space(text);
	errno = 0;
	value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *skip_space(end) != '\0')
		return "expected a version as ls prints it: a whole number, 0 or more";
	if (errno == ERANGE)
		return "it overflows 64 bits";

	*version = value;
	return NULL;
}

const char *parse_pid(const char *text, int64_t *pid)
{
	uint64_t value;

	if (parse_version(text, &value) || value == 0 || value > INT32_MAX)
		return "expected a process's id, as clients prints it";

	*pid = (int64_t)value;
	return NULL;
}

const char *parse_seconds(const char *text, double *seconds)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *skip_space(end) != '\0' || !(value >= 0))
		return "expected a number of seconds, such as 30 or 0.5";

	*seconds = value;
	return NULL;
}

const char *parse_mode(const char *text, unsigned *mode)
{
	unsigned long value;
	char *end;

	text = skip_space(text);
	skip_word(&text, "0o");
	value = strtoul(text, &end, 8);
	if (!isdigit((unsigned char)*text) || *skip_space(end) != '\0')
		return "expected octal permissions, as in 0640";
	if (value > 0777)
		return "permissions go up to 0777";
	if (value == 0)
		return "nobody could open it: 0600 is for you alone";

	*mode = (unsigned)value;
	return NULL;
}

static bool is_word(const char *text, const char *word)
{
	const char *rest = skip_space(text);

	return skip_word(&rest, word) && *rest == '\0';
}

const char *parse_sharing(const char *text, tcopy_sharing *sharing)
{
	for (int i = TCOPY_SHARING_AUTO; i <= TCOPY_SHARING_IPC; i++) {
		if (is_word(text, sharing_words[i])) {
			*sharing = (tcopy_sharing)i;
			return NULL;
		}
	}
	return "expected ipc, vmm, memfd or auto";
}

const char *parse_eviction(const char *text, tcopy_eviction *eviction)
{
	static const char *const words[] = { [TCOPY_EVICT_NEVER] = "never",
		                             [TCOPY_EVICT_SPILL] = "spill",
		                             [TCOPY_EVICT_CACHE] = "cache" };

	for (int i = TCOPY_EVICT_NEVER; i <= TCOPY_EVICT_CACHE; i++) {
		if (is_word(text, words[i])) {
			*eviction = (tcopy_eviction)i;
			return NULL;
		}
	}
	return "expected never, spill or cache";
}

const char *parse_tier(const char *text, const char **tier)
{
	*tier = is_word(text, "disk") ? "disk" : is_word(text, "cpu") ? "cpu" : NULL;
	return *tier ? NULL : "expected disk or cpu";
}

const char *sharing_word(tcopy_sharing sharing)
{
	return sharing_words[sharing];
}

const char *parse_interval(const char *text, double *seconds)
{
	const char *problem = parse_seconds(text, seconds);

	if (!problem && (*seconds < 0.01 || *seconds > 3600))
		return "it must be from 0.01 to 3600 seconds";
	return problem;
}
