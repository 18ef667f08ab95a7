/* The report on who holds what. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static char token[TCOPY_TOKEN_SIZE];

static void check_field(pid_t pid, const char *field, const char *expected)
{
	char *found = json_dumps(json_object_get(rig_client_row(pid), field),
	                         JSON_COMPACT | JSON_ENCODE_ANY);

	ck_assert_pstr_eq(found, expected);
	free(found);
}

static void hold_a_version_and_more(tcopy_client *client)
{
	tcopy_tensor own = rig_create(client, TCOPY_UINT8, SHAPE(100));
	tcopy_bundle *bundle;

	rig_view(client, own, SHAPE(10), NULL, 0);
	ck_assert_ok(tcopy_open(client, "model", NULL, &bundle));
	rig_checkpoint();
}

TEST(a_storage_counts_once_and_is_exclusive_when_nobody_else_holds_it)
{
	pid_t child;

	rig_publish(rig.client, "model", rig_create(rig.client, TCOPY_UINT8, SHAPE(48)));
	ck_assert_ok(tcopy_delete_all(rig.client));
	child = rig_spawn(hold_a_version_and_more);
	rig_await_checkpoint();
	check_field(child, "command", "\"service.test\"");
	check_field(child, "bytes", "148");
	check_field(child, "bytes_exclusive", "100");
	check_field(child, "holds", "[{\"name\":\"model\",\"version\":1,\"superseded\":false}]");

	rig_publish(rig.client, "model", rig_create(rig.client, TCOPY_UINT8, SHAPE(1)));
	check_field(child, "bytes_exclusive", "148");
	check_field(child, "holds", "[{\"name\":\"model\",\"version\":1,\"superseded\":true}]");
	ck_assert_contains(shell_ok("tcopyctl clients"),
	                   "148 B     0 B       0 B  model version 1 (superseded)");
	rig_kill(child);
	ck_assert_soon(!rig_client_row(child) && rig_bytes_used() == 1);
}

static void publish_a_token(tcopy_client *client)
{
	tcopy_metadatum note = { "token", token };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = &note,
		                          .n_metadata = 1 };

	ck_assert_ok(tcopy_share(client, rig_create(client, TCOPY_UINT8, SHAPE(48)), NULL, token));
	ck_assert_ok(tcopy_publish(client, "note", NULL, 0, &options, NULL));
}

HOST_TEST(a_client_that_is_gone_is_listed_while_its_tokens_hold_memory)
{
	pid_t child = rig_spawn(publish_a_token);
	tcopy_bundle *note;
	tcopy_tensor tensor;

	rig_join(child);
	ck_assert_soon(rig_status("clients") == 1);
	check_field(child, "connected", "false");
	check_field(child, "bytes", "48");
	check_field(child, "tokens", "1");

	ck_assert_ok(tcopy_open(rig.client, "note", NULL, &note));
	ck_assert_ok(tcopy_attach(rig.client, tcopy_bundle_metadata(note, NULL)->value, &tensor));
	ck_assert_ptr_null(rig_client_row(child));
	tcopy_bundle_close(note);
}

HOST_TEST(many_clients_and_many_holds_fit_the_report)
{
	tcopy_tensor tensor = rig_count_on("cpu", 1);
	tcopy_client *clients[300];
	char name[1025];
	json_t *rows;
	char *text;

	for (int i = 0; i < 600; i++) {
		snprintf(name, sizeof(name), "%01024d", i);
		rig_publish(rig.client, name, tensor);
		rig_open(rig.client, name, false);
	}
	ck_assert_ok(tcopy_unpublish(rig.client, name));
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = rig_connect();

	check_field(getpid(), "holds_omitted", "88");
	ck_assert(json_is_true(json_object_get(
		json_array_get(json_object_get(rig_client_row(getpid()), "holds"), 0),
		"superseded")));
	ck_assert_ok(tcopy_report_clients(rig.client, &text));
	rows = json_loads(text, 0, NULL);
	ck_assert_uint_eq(json_array_size(rows), ARRAY_SIZE(clients) + 1);

	json_decref(rows);
	free(text);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		tcopy_disconnect(clients[i]);
}

HOST_TEST(a_programs_name_stays_text)
{
	ck_assert_contains(
		shell_ok(
			"bash -c 'exec -a \"$(printf \"a\\\\033[2Jb\\\\377\")\" tcopyctl clients'"),
		"a\\x1b[2Jb ");
}
