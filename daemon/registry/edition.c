#include "daemon/registry/edition.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/id.h"

int edition_new(const char *name, uint64_t version, struct edition **editionp, struct error *error)
{
	size_t length = strlen(name);
	struct edition *edition = calloc(1, sizeof(*edition) + length + 1);

	if (!edition)
		return error_no_memory(error);

	edition->id = id_next();
	edition->version = version;
	memcpy(edition->name, name, length + 1);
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
