src_libcore_la_SOURCES += src/device/cuda/backend.c src/device/cuda/private.h src/device/cuda/probe.h
kernel_sources = src/device/cuda/cvt.cu src/device/cuda/floats.cu src/device/cuda/kernels.cu \
	src/device/cuda/move.cu src/device/cuda/small.cu
EXTRA_DIST += $(kernel_sources)

if WITH_CUDA
src_libcore_la_SOURCES += \
	src/device/cuda/driver.c src/device/cuda/driver.h \
	src/device/cuda/gpu.c src/device/cuda/gpu.h \
	src/device/cuda/kernels.h \
	src/device/cuda/launch.c src/device/cuda/launch.h \
	src/device/cuda/marker.c \
	src/device/cuda/memory.c src/device/cuda/memory.h \
	src/device/cuda/module.c src/device/cuda/module.h \
	src/device/cuda/pointer.c src/device/cuda/pointer.h \
	src/device/cuda/private.c \
	src/device/cuda/probe.c \
	src/device/cuda/reach.c src/device/cuda/reach.h \
	src/device/cuda/resident.c src/device/cuda/resident.h \
	src/device/cuda/small.h \
	src/device/cuda/stream.c src/device/cuda/stream.h
CLEANFILES += src/device/cuda/kernels.fatbin

src/device/cuda/module.lo: src/device/cuda/kernels.fatbin

# Depends on config.status because that holds the list of GPU generations.
src/device/cuda/kernels.fatbin: $(kernel_sources) src/device/cuda/kernels.h \
		src/device/cuda/small.h src/device/move.h \
		src/tensor/dtype.h src/tensor/scalar.h src/tensor/scalar_formats.h config.status
	$(AM_V_GEN)$(MKDIR_P) src/device/cuda && \
	$(NVCC) --fatbin -std=c++17 --threads 0 -Xfatbin -compress-all \
		-Xptxas --warn-on-spills,--warn-on-local-memory-usage $(CUDA_GENCODE) $(CUDA_WARNINGS) $(NVCCFLAGS) -ftz=false \
		-I$(top_srcdir) -o $@ $(top_srcdir)/src/device/cuda/kernels.cu
else
src_libcore_la_SOURCES += src/device/cuda/absent.c
endif
