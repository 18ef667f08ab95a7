#include "daemon/store/version.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/work/id.h"

int edition_new(const char *name, uint64_t version, const char *source, const char *first_source,
                struct edition **editionp, struct error *error)
{
	struct edition *edition = calloc(1, sizeof(*edition) + strlen(name) + strlen(source) +
	                                            strlen(first_source) + 3);
	char *text;

	if (!edition)
		return error_no_memory(error);

	edition->id = id_next();
	edition->version = version;
	edition->source = text = stpcpy(edition->name, name) + 1;
	edition->first_source = text = stpcpy(text, source) + 1;
	stpcpy(text, first_source);
	*editionp = edition_ref(edition);
	return 0;
}

struct edition *edition_ref(struct edition *edition)
{
	if (edition)
		edition->n_refs++;
	return edition;
}

void edition_unref(struct edition *edition)
{
	if (edition && --edition->n_refs == 0)
		free(edition);
}
