/* Queued work on a GPU: the stream operations of struct device_ops. */
#pragma once

#include "src/device/device.h"

int gpu_stream_new(struct device *device, struct stream **streamp, struct error *error);
void gpu_stream_free(struct stream *base);
int gpu_stream_borrow(struct device *device, struct stream **streamp, struct error *error);
void gpu_stream_return(struct stream *base);
int gpu_synchronise(struct stream *base, struct error *error);
int gpu_pace(struct stream *base, struct error *error);

int gpu_zero(struct stream *base, uintptr_t address, uint64_t n_bytes, struct error *error);
int gpu_copy(struct stream *base, const struct plan *plan, struct error *error);
int gpu_move(struct stream *base, const struct move *moves, size_t n_moves, struct error *error);
int gpu_write_small(struct stream *base, const struct small_write *writes, size_t n_writes,
                    struct error *error);

int gpu_staging_mark(struct stream *base, unsigned slot, struct error *error);
int gpu_staging_wait(struct stream *base, unsigned slot, struct error *error);
int gpu_upload(struct stream *base, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
               struct error *error);
int gpu_download(struct stream *base, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
                 struct error *error);

/* The operation of struct backend. */
int cuda_copy_in_stream(struct device *gpu, void *stream, const struct plan *plan,
                        struct error *error);
