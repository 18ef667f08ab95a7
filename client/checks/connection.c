/* Whether the daemon can be reached. */
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/checks/check.h"

static bool anyone_can_replace(struct address address)
{
	struct stat folder;

	return stat(dirname(address.socket.sun_path), &folder) == 0 &&
	       (folder.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH;
}

static void judge_permissions(struct check *check, const struct address *address)
{
	struct text path = text_quote(address->socket.sun_path);
	struct stat status;

	if (stat(address->socket.sun_path, &status) < 0)
		check_fail(check, "%s has just gone. Start tcopyd again", path.chars);
	else if (anyone_can_replace(*address))
		check_fail(
			check,
			"any user can replace %s, and pose as the daemon. Use another folder, or "
			"chmod +t this one",
			path.chars);
	else
		check_pass(check, "%s takes connections, with owner %u, group %u and mode %04o",
		           path.chars, status.st_uid, status.st_gid, status.st_mode & 0777);
}

void check_socket(struct check *check)
{
	struct error error;
	struct link link;

	if (link_init(&link, check->options->socket, &error) == 0) {
		judge_permissions(check, &link.address);
		link_deinit(&link);
	} else if (error.code == ERROR_PERMISSION_DENIED) {
		check_fail(check,
		           "%s. User %u needs to enter its folder and write to the socket: start "
		           "tcopyd with --socket-mode 0660 and join its group, or with 0666",
		           error.message, geteuid());
	} else {
		check_fail(check,
		           "%s. If it listens elsewhere, give --socket or set TCOPY_SOCKET; in a "
		           "container, mount the socket's folder",
		           error.message);
	}
}

/* Connecting has agreed the version already. */
void check_protocol(struct check *check)
{
	check_pass(check, "the daemon answers, and both sides speak version %d", PROTOCOL_VERSION);
}
