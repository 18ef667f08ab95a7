#include "daemon/store/update.h"

static int refuse_as_stale(const char *name, struct error *error)
{
	return error_set(error, ERROR_CONFLICT,
	                 "%s is not at the version that the update is based on",
	                 text_quote(name).chars);
}

int update_set_base(struct handle *draft, bool is_new, const struct handle *base, uid_t uid,
                    struct error *error)
{
	const struct version *version = base->grant.version;
	struct bundle *bundle = handle_bundle(draft);

	if (!version)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the base of an update must have been opened by its name");
	if (name_check_owner(version, uid, error) < 0)
		return -1;
	if (!is_new && bundle->base_id != version->id)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "each part of an update must have the base that its first had");
	if (version->superseded)
		return refuse_as_stale(version->name, error);

	bundle->base_id = version->id;
	draft->grant.writable = false;
	return 0;
}

int update_keep_entries(struct bundle *draft, const struct bundle *base, size_t first, size_t count,
                        struct error *error)
{
	if (first + count > bundle_count(base))
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"the base has %zu entries, so %zu from number %zu on cannot be kept",
			bundle_count(base), count, first);

	for (size_t i = first; i < first + count; i++) {
		struct manifest_entry entry;

		if (manifest_get_entry(&base->manifest, i, &entry, error) < 0 ||
		    bundle_add(draft, entry.key, placement_at(&base->placement, i), &entry.layout,
		               entry.writable, error) < 0)
			return -1;
	}
	return 0;
}

int update_find_name(const struct bundle *update, const struct names *names, const char *chars,
                     const struct name **namep, struct error *error)
{
	const struct name *name = names_get(names, chars);

	if (!name || name->version->id != update->base_id)
		return refuse_as_stale(chars, error);
	*namep = name;
	return 0;
}
