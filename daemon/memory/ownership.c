#include "daemon/memory/ownership.h"

#include <sys/stat.h>

static bool is_member(const struct credentials *user, gid_t group)
{
	for (size_t i = 0; i < user->n_groups; i++)
		if (user->groups[i] == group)
			return true;
	return user->gid == group;
}

int ownership_check(const struct ownership *ownership, const struct credentials *user,
                    bool writable, struct error *error)
{
	unsigned shift = user->uid == ownership->owner       ? 6
	                 : is_member(user, ownership->group) ? 3
	                                                     : 0;
	mode_t needed = S_IROTH | (writable ? S_IWOTH : 0);

	if (user->uid == 0 || (ownership->mode >> shift & needed) == needed)
		return 0;
	return error_set(error, ERROR_PERMISSION_DENIED,
	                 "uid %u may not %s memory with owner %u, group %u and mode %04o",
	                 user->uid, writable ? "write" : "read", ownership->owner, ownership->group,
	                 ownership->mode);
}
