EXTRA_DIST += bench/gpu_torch.py bench/host_copy.py

# The GPU bundle runs this and gpu_torch.py.
if WITH_CUDA
check_PROGRAMS += bin/gpu-bench
bin_gpu_bench_SOURCES = bench/gpu.c
bin_gpu_bench_LDADD = client/libclient.la
endif

# PYTHON must have PyTorch.
PYTHON = python3

.PHONY: bench
bench: all
	bin/tcopyctl run --threads 2 -- $(PYTHON) $(top_srcdir)/bench/host_copy.py \
		client/.libs/libtcopy.so
