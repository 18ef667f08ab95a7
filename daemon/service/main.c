#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/devices/test_helper.h"
#include "daemon/persist/notify.h"
#include "daemon/service/detach.h"
#include "daemon/service/server.h"
#include "daemon/service/supervisor.h"
#include "src/base/log.h"

#define EXIT_USAGE 2

/* Each segment and each connection takes a descriptor. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/*
 * Else each large batch would give its memory back to the kernel, and the next fault it in
 * again.
 */
static void keep_freed_memory(void)
{
	mallopt(M_MMAP_THRESHOLD, 2 * MIB);
	mallopt(M_TRIM_THRESHOLD, 4 * MIB);
}

/* A socket or a segment must never take the place of the log, nor of an inherited descriptor. */
static void occupy_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
}

static int serve(const struct options *options, struct inheritance *inheritance,
                 struct error *error)
{
	struct server *server;
	int r;

	if (server_new(options, inheritance, &server, error) < 0)
		return -1;

	inheritance_deinit(inheritance);
	r = server_run(server, error);
	if (!server_free(server)) {
		log_warning("leaving while the driver is still starting");
		_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	return r;
}

static bool wants_supervisor(const struct options *options, const struct inheritance *inheritance)
{
	if (inheritance_has(inheritance, INHERITED_NOTIFY))
		return false;
	if (options->supervision == SUPERVISION_UNLESS_SYSTEMD)
		return options->detach || !notify_systemd_supervises();
	return options->supervision == SUPERVISION_ON;
}

/* Returns an exit status, or -1. */
static int supervise(char **argv, const struct options *options, struct inheritance *inheritance,
                     struct error *error)
{
	int starter = -1;

	if (options->detach && detach(&starter, error) < 0)
		return -1;
	if (!options->detach && notify_connect(&starter, error) < 0)
		log_warning("%s", error->message);
	return supervisor_run(argv, options, inheritance, starter, error);
}

int main(int argc, char **argv)
{
	struct inheritance inheritance;
	struct options options;
	struct error error;
	int r;

	if (argc == 4 && strcmp(argv[1], TEST_HELPER_FLAG) == 0)
		test_helper_main(argv[2], argv[3]);

	raise_descriptor_limit();
	keep_freed_memory();
	r = options_parse(argc, argv, &options, &error);
	if (r < 0) {
		fprintf(stderr, "tcopyd: %s\nTry 'tcopyd --help'.\n", error.message);
		return EXIT_USAGE;
	}
	if (r > 0)
		return EXIT_SUCCESS;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	occupy_standard_descriptors();
	r = inheritance_init(&inheritance, &error);
	log_init();
	if (r == 0 && wants_supervisor(&options, &inheritance))
		r = supervise(argv, &options, &inheritance, &error);
	else if (r == 0)
		r = serve(&options, &inheritance, &error);
	if (r < 0)
		log_error("%s", error.message);
	inheritance_deinit(&inheritance);
	return r < 0 ? EXIT_FAILURE : r;
}
