/* A probe that returns has passed, and has printed its summary last. */
#pragma once

/* X(function, name, what it asks) */
#define PROBES(X)                                                                             \
	X(info, "info", "which GPU and driver are these?")                                    \
	X(share_vmm, "share-vmm", "does a VMM descriptor pass between processes?")            \
	X(share_ipc, "share-ipc", "does an IPC handle pass between processes?")               \
	X(fatbin, "fatbin", "do the embedded kernels load and run?")                          \
	X(outlive_exporter, "outlive-exporter", "does VMM memory outlive a killed exporter?") \
	X(busy_client, "busy-client", "how long does a copy wait beside a busy process?")     \
	X(sticky_error, "sticky-error", "does an exporter's fatal error spare importers?")    \
	X(killed_writer, "killed-writer", "how soon do a killed process's writes stop?")      \
	X(import_cost, "import-cost", "what does it cost to import, map and unmap?")          \
	X(conversions, "conversions", "does the GPU convert as the host does?")               \
	X(copy_ceiling, "copy-ceiling", "are the kernels as fast as the driver's copy?")      \
	X(lender_death, "lender-death", "is a lender's death harmless to the borrower?")      \
	X(read_only, "read-only", "does a write to a read-only mapping fault?")               \
	X(register_memfd, "register-memfd", "can two processes pin one memfd?")               \
	X(stream_fence, "stream-fence", "can a stream wait for another process's write?")     \
	X(assumptions, "assumptions", "does the driver keep tcopy's smaller assumptions?")

#define X(function, name, question) void probe_##function(void);
PROBES(X)
#undef X
