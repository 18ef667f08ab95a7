/*
 * gpu-probe NAME asks the NVIDIA driver one question on which tcopy's design rests. It uses neither
 * the daemon nor the device layer, so a failure here is a wrong assumption and not a bug in those.
 */
#include <stdio.h>
#include <string.h>

#include "src/base/util.h"
#include "tests/gpu/probes/probes.h"

#define X(function, name, question) { name, question, probe_##function },
static const struct {
	const char *name, *question;
	void (*run)(void);
} probes[] = { PROBES(X) };
#undef X

int main(int argc, char **argv)
{
	/* Nothing may be left in the buffer at a fork, a kill or a time-out. */
	setvbuf(stdout, NULL, _IOLBF, 0);

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(probes); i++) {
		if (strcmp(argv[1], probes[i].name) == 0) {
			probes[i].run();
			return 0;
		}
	}

	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		fprintf(stderr, "  %-18s%s\n", probes[i].name, probes[i].question);
	fputs("usage: gpu-probe NAME, with one of the names above\n", stderr);
	return 2;
}
