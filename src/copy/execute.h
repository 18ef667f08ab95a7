/* The executor: runs a plan by the route that its two devices call for. */
#pragma once

#include "src/device/device.h"

/* Chooses the device whose stream must run @plan. */
struct device *execute_choose_device(const struct plan *plan);

/* Returns when every process can see the result, or when nothing of a failed copy still runs. */
int execute(const struct plan *plan, struct stream *stream, struct error *error);

/*
 * The same, except that the copy may be done only after execute_wait(), which the caller owes
 * even after a failure, and before any other use of the stream. Plans queued on one stream see each
 * other's results, in order. Work on other streams, of either device, is not waited for: wait for
 * those first. A copy between GPUs may borrow the destination's shared stream, so the caller must
 * hold none.
 */
int execute_queue(const struct plan *plan, struct stream *stream, struct error *error);
/* Finishes what is queued. If @r is negative, that has failed already, and @error is kept. */
int execute_wait(struct stream *stream, int r, struct error *error);

/* As execute(), on streams that the devices keep for all threads, and make at their first use. */
int execute_on_shared_streams(const struct plan *plan, struct error *error);

/*
 * A batch calls these before its first write, so that a full GPU cannot stop it half way. The first
 * is for execute_on_shared_streams(), with each device of a plan. The second is for the other two,
 * and only between GPUs: if @src cannot reach @dst, that needs its shared stream.
 */
int execute_reserve_shared_stream(struct device *device, struct error *error);
int execute_reserve(const struct operand *dst, struct device *src, struct error *error);
bool execute_is_between_gpus(const struct device *dst, const struct device *src);
