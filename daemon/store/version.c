#include "daemon/store/version.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/work/id.h"

int version_new(const char *name, uint64_t number, const char *source, const char *first_source,
                struct version **versionp, struct error *error)
{
	struct version *version = calloc(1, sizeof(*version) + strlen(name) + strlen(source) +
	                                            strlen(first_source) + 3);
	char *text;

	if (!version)
		return error_no_memory(error);

	version->id = id_next();
	version->number = number;
	version->source = text = stpcpy(version->name, name) + 1;
	version->first_source = text = stpcpy(text, source) + 1;
	stpcpy(text, first_source);
	*versionp = version_ref(version);
	return 0;
}

struct version *version_ref(struct version *version)
{
	if (version)
		version->n_refs++;
	return version;
}

void version_unref(struct version *version)
{
	if (version && --version->n_refs == 0)
		free(version);
}

void version_touch(struct version *version)
{
	version->last_use_ms = now_ms();
	lru_touch(&version->use);
}

void version_cancel_move(struct version *version)
{
	if (version->move)
		version->move->progress.is_cancelled = true;
	version->move = NULL;
}
