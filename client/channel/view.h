/* A frame's tensors as mappings, which may outlast it. */
#pragma once

#include "client/channel/member.h"

/* As tcopy_frame_map(). */
int view_new(tcopy_frame *frame, bool copy_on_write, tcopy_mapping **mappings, struct error *error);
