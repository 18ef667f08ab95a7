/* The driver as something else in this process may have loaded it. Nothing here loads it. */
#pragma once

#include "src/device/cuda/driver.h"

/* NULL while no driver is loaded. The call itself fails until someone has started the driver. */
pointer_query_call *resident_pointer_query(void);
