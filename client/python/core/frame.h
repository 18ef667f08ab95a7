/* Frame, the base of tcopy.Frame: what a stream does for each frame is done here, in C. */
#pragma once

#include "client/python/core/core.h"

/* Takes @frame, even if it fails. @type is a subclass, and @owner what the frame came from. */
PyObject *from_frame(PyObject *type, PyObject *owner, tcopy_frame *frame, bool is_writable);
