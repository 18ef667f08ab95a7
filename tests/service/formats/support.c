#include "tests/service/formats/support.h"

#include <stdio.h>

#include "src/base/text.h"

const float counting[6] = { 0, 1, 2, 3, 4, 5 };

tcopy_status load_with(const char *path, const char *name, tcopy_load_options options)
{
	options.size = sizeof(options);
	options.device = rig.device;
	return tcopy_load(rig.client, path, name, &options, NULL);
}

tcopy_status load(const char *path, const char *name, tcopy_dtype dtype)
{
	return load_with(path, name, (tcopy_load_options){ .dtype = dtype });
}

const struct file *save_and_read(const char *name)
{
	tcopy_save_options options = { .size = sizeof(options) };
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	size_t n_entries;

	ck_assert_ok(tcopy_open(rig.client, name, NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &n_entries);
	options.metadata = tcopy_bundle_metadata(bundle, &options.n_metadata);
	ck_assert_ok(tcopy_save(rig.client, "out.SafeTensors", entries, n_entries, &options));
	tcopy_bundle_close(bundle);
	return file_read("out.SafeTensors");
}

const char *summarise(const char *name)
{
	const tcopy_metadatum *metadata;
	const tcopy_entry *entries;
	static struct text summary;
	tcopy_bundle *bundle;
	size_t count;

	summary = (struct text){ "" };
	ck_assert_ok(tcopy_open(rig.client, name, NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &count);
	for (size_t i = 0; i < count; i++) {
		tcopy_tensor first = rig_view(rig.client, entries[i].tensor, 0, NULL, NULL, 0);
		float value = -1;
		tcopy_array array = rig_array(&value, TCOPY_FLOAT32, 0, NULL);

		ck_assert_ok(tcopy_read(rig.client, &array, first, NULL));
		ck_assert_ok(tcopy_delete(rig.client, first));
		text_append(&summary, " %s=%g", entries[i].key, value);
	}
	metadata = tcopy_bundle_metadata(bundle, &count);
	for (size_t i = 0; i < count; i++)
		text_append(&summary, " %s:%s", metadata[i].key, metadata[i].value);
	tcopy_bundle_close(bundle);
	return summary.chars + 1;
}

void text_write(const char *path, const char *text)
{
	FILE *stream = fopen(path, "w");

	ck_assert(stream);
	fputs(text, stream);
	ck_assert_int_eq(fclose(stream), 0);
}
