/* Says who holds the memory that a request lacks. */
#include <utlist.h>

#include "daemon/registry/holdings.h"
#include "daemon/requests/requests.h"
#include "daemon/server/server.h"

void shortage_name_holders(const struct server *server, const struct device *device,
                           struct error *error)
{
	const struct connection *connection, *largest = NULL;
	uint64_t n_largest = 0;

	if (error->code != ERROR_OUT_OF_MEMORY || !device)
		return;

	DL_FOREACH(server->connections, connection) {
		uint64_t n_bytes = holdings_count_parked(&connection->handles, device);

		if (n_bytes > n_largest) {
			largest = connection;
			n_largest = n_bytes;
		}
	}
	if (largest)
		error_append(
			error,
			"; pid %d (%s) has dropped %s there, which stays parked until its next "
			"call to tcopy",
			largest->peer.pid, text_quote(largest->command).chars,
			text_size(n_largest).chars);
}
