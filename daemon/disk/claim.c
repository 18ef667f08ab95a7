#include "daemon/disk/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/text.h"

/* For a daemon that has freed its socket, and is on its way out. */
#define PATIENCE_MS 2000
#define PAUSE_US 10000

/* Gives the folder @name in @parent, which it closes. A new one is there after a power cut too. */
static int enter(int parent, const char *name)
{
	int fd, failure;

	if (mkdirat(parent, name, 0700) == 0) {
		fd = openat(parent, ".", O_RDONLY | O_CLOEXEC);
		if (fd >= 0) {
			fsync(fd);
			close(fd);
		}
	}
	failure = errno;
	fd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	failure = errno == ENOENT ? failure : errno;
	close(parent);
	errno = failure;
	return fd;
}

static int open_directory(struct directory *directory, struct error *error)
{
	char *names = strdup(directory->path);
	char *rest = NULL;
	int fd;

	if (!names)
		return error_no_memory(error);

	fd = open(names[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
	for (char *name = strtok_r(names, "/", &rest); name && fd >= 0;
	     name = strtok_r(NULL, "/", &rest))
		fd = enter(fd, name);
	if (fd >= 0)
		directory->fd = openat(fd, ".", O_RDONLY | O_CLOEXEC);
	if (directory->fd < 0)
		error_errno(error, errno, "cannot make or open it");
	if (fd >= 0)
		close(fd);
	free(names);
	return directory->fd < 0 ? -1 : 0;
}

static int check_private(const struct directory *directory, struct error *error)
{
	struct stat status;

	if (fstat(directory->fd, &status) < 0)
		return error_errno(error, errno, "cannot open it");
	if (status.st_uid != geteuid())
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "it belongs to uid %u, and the daemon is uid %u", status.st_uid,
		                 geteuid());
	if (status.st_mode & S_IWOTH)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "any user may write to it: name a new folder inside it");
	return 0;
}

static int take_lock(struct claim *claim, enum claimant claimant, struct error *error)
{
	struct flock lock = { .l_type = F_WRLCK,
		              .l_start = claimant == CLAIMANT_DAEMON,
		              .l_len = claimant == CLAIMANT_BOTH ? 2 : 1 };
	int64_t end_ms = now_ms() + PATIENCE_MS;

	if (file_open(&claim->lock, &claim->directory, (struct file_name){ "lock" },
	              O_RDWR | O_CREAT, error) < 0)
		return -1;
	while (fcntl(claim->lock.fd, F_OFD_SETLK, &lock) < 0) {
		if (errno != EAGAIN && errno != EACCES)
			return file_refuse(&claim->lock, "lock", errno, error);
		if (now_ms() > end_ms)
			return error_set(error, ERROR_CONFLICT,
			                 "another tcopyd is using it, and each needs its own");
		usleep(PAUSE_US);
	}
	return 0;
}

/* A shell leaves the tilde in --state-dir=~/x as it is. */
static int find_path(struct claim *claim, const char *given, struct error *error)
{
	bool is_in_home = given[0] == '~' && (given[1] == '/' || !given[1]);
	char current[PATH_MAX] = "";
	const char *start = is_in_home ? getenv("HOME") : current;

	if (given[0] == '~' && (!is_in_home || !start || !*start))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the daemon cannot tell which home that is: give its full path");
	if (given[0] != '/' && !is_in_home && !getcwd(current, sizeof(current)))
		return error_errno(error, errno, "cannot find the working folder");
	if (snprintf(claim->path, sizeof(claim->path), "%s%s%s", start, *current ? "/" : "",
	             given + is_in_home) >= (int)sizeof(claim->path))
		return error_errno(error, ENAMETOOLONG, "cannot make or open it");
	return 0;
}

int claim_init(struct claim *claim, const char *path, enum claimant claimant, struct error *error)
{
	*claim = (struct claim){ { claim->path, -1 }, .lock.fd = -1 };
	if (find_path(claim, path, error) < 0 || open_directory(&claim->directory, error) < 0 ||
	    check_private(&claim->directory, error) < 0 || take_lock(claim, claimant, error) < 0)
		return error_prefix(error, "cannot use the state folder %s",
		                    text_quote(path).chars);
	return 0;
}

void claim_deinit(struct claim *claim)
{
	file_close(&claim->lock);
	if (claim->directory.fd >= 0)
		close(claim->directory.fd);
	claim->directory.fd = -1;
}
