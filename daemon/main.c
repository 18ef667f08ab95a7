#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/server/server.h"
#include "daemon/trial/helper.h"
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

int main(int argc, char **argv)
{
	struct server *server = NULL;
	struct options options;
	struct error error;
	int r;

	if (argc == 3 && strcmp(argv[1], HELPER_FLAG) == 0)
		helper_main(argv[2]);

	r = options_parse(argc, argv, &options, &error);
	if (r < 0) {
		fprintf(stderr, "tcopyd: %s\nTry 'tcopyd --help'.\n", error.message);
		return EXIT_USAGE;
	}
	if (r > 0)
		return EXIT_SUCCESS;

	signal(SIGPIPE, SIG_IGN);
	raise_descriptor_limit();
	r = server_new(&options, &server, &error);
	if (r == 0)
		r = server_run(server, &error);
	if (r < 0)
		log_error("%s", error.message);
	server_free(server);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
