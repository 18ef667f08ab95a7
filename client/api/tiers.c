/* Moving a name between tiers, on request. */
#include <strings.h>

#include "client/api/api.h"
#include "client/objects/move_watch.h"
#include "src/device/backend.h"

tcopy_status tcopy_prefetch(tcopy_client *client, const char *name)
{
	Tcopy__Prefetch message = TCOPY__PREFETCH__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct error error;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0)
		return api_return(-1, &error);

	message.name = wire_from_string(name);
	WIRE_SET_REQUEST(&request, PREFETCH, prefetch, &message);
	return api_return(link_command(&client->link, &request, &error), &error);
}

static int parse_tier(const char *to, protobuf_c_boolean *is_host, struct error *error)
{
	struct text word = text_trim(to ? to : "disk");
	struct device_name device;

	*is_host = device_name_parse(word.chars, &device, error) == 0 && !device.backend &&
	           device_id_is_host(&device.id);
	if (*is_host || strcasecmp(word.chars, "disk") == 0)
		return 0;
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "a name is evicted to 'cpu' or 'disk', not to %s", text_quote(to).chars);
}

tcopy_status tcopy_evict(tcopy_client *client, const char *name, const tcopy_evict_options *options)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Evict message = TCOPY__EVICT__INIT;
	tcopy_evict_options chosen;
	struct move_watch watch;
	struct long_wait wait;
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_read_struct(&chosen, options, &error) < 0 ||
	    parse_tier(chosen.to, &message.to_host, &error) < 0)
		return api_return(-1, &error);

	message.name = wire_from_string(name);
	WIRE_SET_REQUEST(&request, EVICT, evict, &message);
	long_wait_begin(&wait, TCOPY_FOREVER, chosen.progress, chosen.context);
	move_watch_begin(&watch, client, name, &wait.patience);
	r = link_command(&client->link, &request, &error);
	move_watch_end(&watch);
	patience_pop();
	return api_return(r, &error);
}
