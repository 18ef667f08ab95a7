/* Waiting for asynchronous copies. */
#include <inttypes.h>

#include "client/api/api.h"
#include "client/copy/fence.h"
#include "client/link/wait.h"

tcopy_status tcopy_drain(tcopy_client *client, int64_t timeout_ms)
{
	struct patience patience = { .deadline_ms = deadline_after(timeout_ms) };
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || timeout_check(timeout_ms, &error) < 0)
		return api_return(-1, &error);

	patience_push(&patience);
	r = fences_await_since(client, 0, &error);
	patience_pop();
	if (r < 0 && error.code == ERROR_TIMEOUT)
		error_set(&error, ERROR_TIMEOUT, "the copies are not done after %" PRId64 " ms",
		          timeout_ms);
	return api_return(r, &error);
}

tcopy_status tcopy_fence_wait(tcopy_fence *fence, int64_t timeout_ms)
{
	struct patience patience = { .deadline_ms = deadline_after(timeout_ms) };
	struct error error;
	int r;

	if (api_require(fence, &error) < 0 || timeout_check(timeout_ms, &error) < 0)
		return api_return(-1, &error);

	patience_push(&patience);
	r = fence_wait(fence, &error);
	patience_pop();
	if (r < 0 && error.code == ERROR_TIMEOUT)
		error_set(&error, ERROR_TIMEOUT, "the fence is not done after %" PRId64 " ms",
		          timeout_ms);
	return api_return(r, &error);
}

void tcopy_fence_free(tcopy_fence *fence)
{
	if (fence)
		fence_free(fence);
}
