/* Getting a client. */
#include "client/lib/client.h"

tcopy_status tcopy_connect(const tcopy_connect_options *options, tcopy_client **client)
{
	tcopy_connect_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 || api_read_struct(&chosen, options, &error) < 0)
		return api_return(-1, &error);
	return api_return(client_new(&chosen, client, &error), &error);
}
