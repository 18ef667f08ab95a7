/* Copies an array into a frame's tensor, by the route that waits least. */
#pragma once

#include "client/channel/member.h"
#include "client/copy/pair.h"

/* The frame follows @stream, if the copy is only queued there. NULL is the default one. */
int send_array(tcopy_frame *frame, const tcopy_frame_tensor *tensor, const struct end *array,
               void *stream, struct error *error);
