EXTRA_DIST += bench/gpu_torch.py bench/host_copy.py

# The GPU bundle runs these and gpu_torch.py.
if WITH_CUDA
check_PROGRAMS += bin/gpu-bench bin/gpu-model
bin_gpu_bench_SOURCES = bench/gpu.c bench/gpu_support.c bench/gpu_support.h
bin_gpu_bench_LDADD = client/libclient.la
bin_gpu_model_SOURCES = bench/gpu_model.c bench/gpu_support.c bench/gpu_support.h
bin_gpu_model_LDADD = client/libclient.la $(JANSSON_LIBS)
endif

# PYTHON must have PyTorch.
PYTHON = python3

.PHONY: bench
bench: all
	bin/tcopyctl run --threads 2 -- $(PYTHON) $(top_srcdir)/bench/host_copy.py \
		client/.libs/libtcopy.so
