/* Bundles, names and files. */
#include "client/python/core/core.h"

/* It borrows its text from two lists of pairs. */
struct contents {
	tcopy_entry *entries;
	tcopy_metadatum *metadata;
	size_t n_entries, n_metadata;
};

/* It needs contents_deinit() even if this fails. */
static bool contents_init(struct contents *contents, PyObject *entries, PyObject *metadata)
{
	bool is_good;

	contents->entries = allocate_for(entries, sizeof(tcopy_entry), &contents->n_entries);
	contents->metadata = metadata_new(metadata, &contents->n_metadata);
	is_good = contents->entries && contents->metadata;
	for (size_t i = 0; is_good && i < contents->n_entries; i++)
		is_good = PyArg_ParseTuple(PyList_GetItem(entries, (Py_ssize_t)i), "sO&",
		                           &contents->entries[i].key, to_tensor,
		                           &contents->entries[i].tensor);
	return is_good;
}

static void contents_deinit(struct contents *contents)
{
	PyMem_Free(contents->entries);
	PyMem_Free(contents->metadata);
}

FUNCTION(publish)
{
	PyObject *entries, *metadata, *result = NULL;
	struct condition condition;
	struct contents contents;
	tcopy_client *client;
	uint64_t version;
	const char *name;
	int ephemeral, never_copy, evict, persistent;

	if (!PyArg_ParseTuple(args, "O&sOOO&pp(ip)", to_client, &client, &name, &entries, &metadata,
	                      to_condition, &condition, &ephemeral, &never_copy, &evict,
	                      &persistent))
		return NULL;

	if (contents_init(&contents, entries, metadata)) {
		tcopy_publish_options options = { sizeof(options),     contents.metadata,
			                          contents.n_metadata, condition.version,
			                          ephemeral,           .never_copy = never_copy,
			                          .evict = evict,      .persistent = persistent };

		if (CALL(tcopy_publish(client, name, contents.entries, contents.n_entries, &options,
		                       &version)))
			result = PyLong_FromUnsignedLongLong(version);
	}
	contents_deinit(&contents);
	return result;
}

FUNCTION(unpublish)
{
	tcopy_client *client;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &name) ||
	    !CALL(tcopy_unpublish(client, name)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(evict)
{
	tcopy_evict_options options = { .size = sizeof(options),
		                        .progress = call_report,
		                        .context = call };
	tcopy_client *client;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&ssO", to_client, &client, &name, &options.to,
	                      &call->progress) ||
	    !CALL(tcopy_evict(client, name, &options)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(prefetch)
{
	tcopy_client *client;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &name) ||
	    !CALL(tcopy_prefetch(client, name)))
		return NULL;
	Py_RETURN_NONE;
}

FUNCTION(open)
{
	tcopy_open_options options = { .size = sizeof(options),
		                       .progress = call_report,
		                       .context = call };
	tcopy_client *client;
	tcopy_bundle *bundle;
	const char *name;
	int writable;

	if (!PyArg_ParseTuple(args, "O&spKLO", to_client, &client, &name, &writable,
	                      &options.newer_than, &options.timeout_ms, &call->progress))
		return NULL;

	options.writable = writable;
	return CALL(tcopy_open(client, name, &options, &bundle)) ? from_bundle(bundle) : NULL;
}

FUNCTION(bundle_create)
{
	PyObject *entries, *metadata, *result = NULL;
	struct contents contents;
	tcopy_client *client;
	tcopy_bundle *bundle;

	if (!PyArg_ParseTuple(args, "O&OO", to_client, &client, &entries, &metadata))
		return NULL;

	if (contents_init(&contents, entries, metadata)) {
		tcopy_bundle_options options = { sizeof(options), contents.metadata,
			                         contents.n_metadata };

		if (CALL(tcopy_bundle_create(client, contents.entries, contents.n_entries, &options,
		                             &bundle)))
			result = from_bundle(bundle);
	}
	contents_deinit(&contents);
	return result;
}

/* Takes @value, which is NULL if it could not be made. Returns @dict, or frees it. */
static PyObject *dict_add(PyObject *dict, const char *key, PyObject *value)
{
	PyObject *text = value ? PyUnicode_FromString(key) : NULL;

	if (!text || PyDict_SetItem(dict, text, value) < 0)
		Py_CLEAR(dict);
	Py_XDECREF(text);
	Py_XDECREF(value);
	return dict;
}

FUNCTION(bundle_describe)
{
	const tcopy_metadatum *metadata;
	tcopy_bundle *bundle;
	tcopy_keys *keys;
	size_t n_metadata;
	Py_ssize_t n_keys;
	PyObject *texts;

	if (!PyArg_ParseTuple(args, "O&", to_bundle, &bundle))
		return NULL;

	metadata = tcopy_bundle_metadata(bundle, &n_metadata);
	texts = PyDict_New();
	for (size_t i = 0; texts && i < n_metadata; i++)
		texts = dict_add(texts, metadata[i].key, PyUnicode_FromString(metadata[i].value));
	if (!texts)
		return NULL;
	keys = tcopy_bundle_keys(bundle);
	n_keys = (Py_ssize_t)tcopy_keys_count(keys);
	return Py_BuildValue("zKnNN", tcopy_bundle_name(bundle), tcopy_bundle_version(bundle),
	                     n_keys, texts, from_keys(keys));
}

FUNCTION(bundle_owner)
{
	tcopy_bundle *bundle;
	uint32_t uid;
	bool is_own;

	if (!PyArg_ParseTuple(args, "O&", to_bundle, &bundle))
		return NULL;
	if (!tcopy_bundle_owner(bundle, &uid, &is_own))
		return Py_BuildValue("OO", Py_None, Py_False);
	return Py_BuildValue("IO", uid, is_own ? Py_True : Py_False);
}

FUNCTION(bundle_entries)
{
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	size_t n_entries;
	PyObject *ids;

	if (!PyArg_ParseTuple(args, "O&", to_bundle, &bundle))
		return NULL;

	entries = tcopy_bundle_entries(bundle, &n_entries);
	if (!entries) {
		succeeded(TCOPY_ERROR_OUT_OF_MEMORY);
		return NULL;
	}
	ids = PyDict_New();
	for (size_t i = 0; ids && i < n_entries; i++)
		ids = dict_add(ids, entries[i].key, from_tensor(entries[i].tensor));
	return ids;
}

/* The id belongs to the bundle. */
FUNCTION(bundle_find)
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	const char *key;

	if (!PyArg_ParseTuple(args, "O&s", to_bundle, &bundle, &key) ||
	    !succeeded(tcopy_bundle_find(bundle, key, &tensor)))
		return NULL;
	return from_tensor(tensor);
}

FUNCTION(keys_list)
{
	tcopy_keys *keys;
	PyObject *list;

	if (!PyArg_ParseTuple(args, "O&", to_keys, &keys))
		return NULL;

	list = PyList_New((Py_ssize_t)tcopy_keys_count(keys));
	for (size_t i = 0; list && i < tcopy_keys_count(keys); i++) {
		PyObject *key = PyUnicode_FromString(tcopy_keys_at(keys, i));

		if (!key || PyList_SetItem(list, (Py_ssize_t)i, key) < 0)
			Py_CLEAR(list);
	}
	return list;
}

/* What is no str, or is one that no key can be, is not among them. */
FUNCTION(keys_contain)
{
	tcopy_keys *keys;
	PyObject *object;
	Py_ssize_t n_bytes;
	const char *key;

	if (!PyArg_ParseTuple(args, "O&O", to_keys, &keys, &object))
		return NULL;

	key = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &n_bytes) : NULL;
	if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_UnicodeError))
		return NULL;
	PyErr_Clear();
	return PyBool_FromLong(key && strlen(key) == (size_t)n_bytes &&
	                       tcopy_keys_contain(keys, key));
}

FUNCTION(bundle_is_current)
{
	tcopy_bundle *bundle;
	bool current;

	if (!PyArg_ParseTuple(args, "O&", to_bundle, &bundle) ||
	    !CALL(tcopy_bundle_is_current(bundle, &current)))
		return NULL;
	return PyBool_FromLong(current);
}

FUNCTION(bundle_share)
{
	tcopy_share_options options = { .size = sizeof(options) };
	char token[TCOPY_TOKEN_SIZE];
	tcopy_client *client;
	tcopy_bundle *bundle;
	int from_exit, read_only;

	if (!PyArg_ParseTuple(args, "O&O&Lpp", to_client, &client, to_bundle, &bundle,
	                      &options.ttl_ms, &from_exit, &read_only))
		return NULL;

	options.ttl_from_exit = from_exit;
	options.read_only = read_only;
	return CALL(tcopy_bundle_share(bundle, &options, token))
	               ? from_new_token(call, client, token)
	               : NULL;
}

FUNCTION(bundle_attach)
{
	tcopy_client *client;
	tcopy_bundle *bundle;
	const char *token;

	if (!PyArg_ParseTuple(args, "O&s", to_client, &client, &token) ||
	    !CALL(tcopy_bundle_attach(client, token, &bundle)))
		return NULL;
	return from_bundle(bundle);
}

FUNCTION(load)
{
	tcopy_load_options options = { .size = sizeof(options),
		                       .progress = call_report,
		                       .context = call };
	PyObject *patterns, *result = NULL;
	struct condition condition;
	const char *path, *name;
	tcopy_client *client;
	struct texts keep;
	uint64_t version;
	int once, evict, persistent;

	if (!PyArg_ParseTuple(args, "O&ys(zIi)O&OzpO&(ip)O", to_client, &client, &path, &name,
	                      &options.device, &options.mode, &options.sharing, to_dtype,
	                      &options.dtype, &patterns, &options.variant, &once, to_condition,
	                      &condition, &evict, &persistent, &call->progress))
		return NULL;

	options.if_version = condition.version;
	options.once = once;
	options.evict = evict;
	options.persistent = persistent;
	if (texts_init(&keep, patterns)) {
		options.keep = keep.items;
		options.n_keep = keep.count;
		if (CALL(tcopy_load(client, path, name, &options, &version)))
			result = PyLong_FromUnsignedLongLong(version);
	}
	PyMem_Free((void *)keep.items);
	return result;
}

FUNCTION(save)
{
	PyObject *entries, *metadata, *result = NULL;
	struct contents contents;
	tcopy_client *client;
	const char *path;

	if (!PyArg_ParseTuple(args, "O&yOOO", to_client, &client, &path, &entries, &metadata,
	                      &call->progress))
		return NULL;

	if (contents_init(&contents, entries, metadata)) {
		tcopy_save_options options = { sizeof(options), contents.metadata,
			                       contents.n_metadata, call_report, call };

		if (CALL(tcopy_save(client, path, contents.entries, contents.n_entries, &options)))
			result = Py_NewRef(Py_None);
	}
	contents_deinit(&contents);
	return result;
}

PyMethodDef bundle_functions[] = {
	ROW(publish),
	ROW(unpublish),
	ROW(evict),
	ROW(prefetch),
	ROW(open),
	ROW(bundle_create),
	ROW(bundle_describe),
	ROW(bundle_owner),
	ROW(bundle_entries),
	ROW(bundle_find),
	ROW(keys_list),
	ROW(keys_contain),
	ROW(bundle_is_current),
	ROW(bundle_share),
	ROW(bundle_attach),
	ROW(load),
	ROW(save),
	{ 0 },
};
