src_libcore_la_SOURCES += \
	src/device/host/conversion.c src/device/host/conversion.h \
	src/device/host/copy.c src/device/host/copy.h \
	src/device/host/habits.c src/device/host/habits.h \
	src/device/host/host.c src/device/host/host.h \
	src/device/host/kernels.c src/device/host/kernels.h \
	src/device/host/kernels/convert.h \
	src/device/host/kernels/elements.h \
	src/device/host/kernels/formats.h \
	src/device/host/kernels/portable.c \
	src/device/host/kernels/rows.h \
	src/device/host/kernels/set.h \
	src/device/host/kernels/shuffle.h \
	src/device/host/kernels/stream.h \
	src/device/host/kernels/wide.h \
	src/device/host/memfd.c src/device/host/memfd.h \
	src/device/host/plane.c src/device/host/plane.h \
	src/device/host/private_pages.c src/device/host/private_pages.h \
	src/device/host/processor.h \
	src/device/host/promises.c src/device/host/promises.h \
	src/device/host/transpose.c src/device/host/transpose.h

if X86_64
src_libcore_la_SOURCES += \
	src/device/host/kernels/avx2.c \
	src/device/host/kernels/avx512.c
else
# For <fenv.h>.
src_libcore_la_LIBADD += -lm
endif

if AARCH64
src_libcore_la_SOURCES += src/device/host/kernels/neon.c
endif
