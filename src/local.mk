# What the daemon and the library both link.
noinst_LTLIBRARIES += src/libcore.la
src_libcore_la_SOURCES = \
	src/base/checksum.c src/base/checksum.h \
	src/base/error.c src/base/error.h \
	src/base/hash.c src/base/hash.h \
	src/base/log.c src/base/log.h \
	src/base/patience.c src/base/patience.h \
	src/base/spelling.c src/base/spelling.h \
	src/base/spin.h \
	src/base/table.c src/base/table.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h \
	src/base/thread_pool.c src/base/thread_pool.h \
	src/base/util.h \
	src/channel/mailbox.c src/channel/mailbox.h \
	src/channel/ring.c src/channel/ring.h \
	src/channel/ring_reader.c src/channel/ring_reader.h \
	src/channel/ring_writer.c src/channel/ring_writer.h \
	src/plan/chunks.c src/plan/chunks.h \
	src/copy/crossing.c src/copy/crossing.h \
	src/copy/execute.c src/copy/execute.h \
	src/plan/plan.c src/plan/plan.h \
	src/plan/schedule.c src/plan/schedule.h \
	src/copy/order.c src/copy/order.h \
	src/device/backend.c src/device/backend.h \
	src/device/backends.c \
	src/device/device.c src/device/device.h \
	src/device/move.h \
	src/device/pattern.c src/device/pattern.h \
	src/manifest/check.c src/manifest/check.h \
	src/manifest/draft.c src/manifest/draft.h \
	src/manifest/format.h \
	src/manifest/manifest.c src/manifest/manifest.h \
	src/tensor/dtype.c src/tensor/dtype.h \
	src/tensor/layout.c src/tensor/layout.h \
	src/tensor/scalar.h src/tensor/scalar_formats.h
src_libcore_la_LIBADD =

include src/device/host/local.mk
include src/device/cuda/local.mk
include src/device/mock/local.mk
