#include "daemon/memory/run.h"

#include "src/copy/execute.h"

int run_queue(struct stream *stream, struct run_end dst, struct run_end src, uint64_t n_bytes,
              struct error *error)
{
	struct layout bytes = { DTYPE_UINT8, 1, 0, { (int64_t)n_bytes }, { 1 }, 0 };
	struct plan plan;

	if (plan_copy(&(struct operand){ dst.device, dst.address, &bytes },
	              &(struct operand){ src.device, src.address, &bytes }, &plan, error) < 0)
		return -1;
	return execute_queue(&plan, stream, error);
}
