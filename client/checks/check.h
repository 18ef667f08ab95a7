/* The checks behind tcopy_report_check(). Adding one is a row in check.c and a function. */
#pragma once

#include <jansson.h>

#include "client/api/api.h"
#include "client/link/client.h"
#include "src/device/backend.h"

#define CHECK_FULL_ADVICE "Delete names that are not needed, or raise tcopyd's --memory-limit"

struct check {
	const char *name;
	const tcopy_connect_options *options;
	tcopy_client *client;              /* NULL unless the table asks for the daemon */
	const Tcopy__Diagnosis *diagnosis; /* likewise */
	const struct backend *backend;     /* for the checks of drivers and GPUs */
	enum sharing way;                  /* for a GPU's round trip */

	const char *result;
	char detail[2048];
	json_t *further;  /* the names of checks that this one has found a need for */
	json_t *backends; /* NULL but for the check of that name */
};

/* Ends with check_pass(), check_fail() or check_skip(). A failure says what to do about it. */
typedef void check_function(struct check *check);

check_function check_socket, check_protocol;
check_function check_descriptors, check_daemon_descriptors, check_memory;
check_function check_huge_pages, check_host_round_trip;
check_function check_backends, check_driver, check_daemon_driver, check_gpu_round_trip;

void check_conclude(struct check *check, const char *result, const char *format, ...)
	PRINTF_LIKE(3);
#define check_pass(check, ...) check_conclude(check, "pass", __VA_ARGS__)
#define check_fail(check, ...) check_conclude(check, "fail", __VA_ARGS__)
#define check_skip(check, ...) check_conclude(check, "skip", __VA_ARGS__)
