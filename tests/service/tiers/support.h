/* For tests of tiers: models whose every byte follows from a seed, and what the daemon says of
 * them. */
#pragma once

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

/* What a model reserves, on any device. Its keys are "w0" to "w3", each a quarter of its weights.
 */
#define MODEL_BYTES (24 * MIB)
#define WEIGHT_BYTES (6 * MIB - 4 * KIB)
#define N_WEIGHTS 4

#define STATE "--state-dir", "state"

struct model {
	const char *name;
	uint64_t seed;
	tcopy_eviction evict;
	bool persistent;
	unsigned mode;
};

/* On the device under test. */
tcopy_status model_try(tcopy_client *client, struct model model);
#define model_publish(...) \
	ck_assert_ok(model_try(rig.client, (struct model){ .name = __VA_ARGS__ }))

/* Opens it, and checks that it is on the device under test, with every byte. */
void model_check(tcopy_client *client, const char *name, uint64_t seed);
/* The same for one weight of an open bundle. */
void weight_check(tcopy_client *client, const tcopy_bundle *bundle, int weight, uint64_t seed);
/* Valid until the next. */
const tcopy_array *weight_array(int weight, uint64_t seed);
/* Writes a weight in place, through a writable open. */
void weight_write(const char *name, int weight, uint64_t seed);
void weight_update(const char *name, int weight, uint64_t seed);

tcopy_bundle *open_name(tcopy_client *client, const char *name, bool writable);
tcopy_status try_open(tcopy_client *client, const char *name);
tcopy_status evict_to(const char *name, const char *tier);

/* The name's row, or NULL. Valid until the next. */
const json_t *name_row(const char *name);
/* Its tier, or "gone". */
const char *tier_of(const char *name);
int64_t name_number(const char *name, const char *field);
/* A sample, such as "tcopy_disk_written_bytes_total". */
int64_t metric(const char *sample);

/* In the state folder, those whose names end so. */
int count_files(const char *ending);
/* Whether it has the names' files, and no others. */
bool state_is_tidy(void);

/* Kills the daemon and its supervisor, and removes what they keep beside the socket. */
void kill_all_and_forget(void);
/* That, and starts another, as after a power cut. */
void reboot(const char *const *arguments);
