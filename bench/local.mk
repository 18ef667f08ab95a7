EXTRA_DIST += bench/gpu_torch.py bench/host_copy.py bench/models.py

check_PROGRAMS += bin/model-bench
bin_model_bench_SOURCES = bench/models.c
bin_model_bench_LDADD = client/libclient.la

check_PROGRAMS += bin/service-bench
bin_service_bench_SOURCES = bench/service.c
bin_service_bench_LDADD = client/libclient.la

# The GPU bundle runs these and gpu_torch.py.
if WITH_CUDA
check_PROGRAMS += bin/gpu-bench bin/gpu-model
bin_gpu_bench_SOURCES = bench/gpu.c bench/gpu_support.c bench/gpu_support.h
bin_gpu_bench_LDADD = client/libclient.la
bin_gpu_model_SOURCES = bench/gpu_model.c bench/gpu_support.c bench/gpu_support.h
bin_gpu_model_LDADD = client/libclient.la $(JANSSON_LIBS)
endif

# PYTHON must have PyTorch and NumPy.
.PHONY: bench
bench: all
	PYTHONPATH=python $(PYTHON) $(top_srcdir)/bench/host_copy.py

# It must have safetensors too, and huggingface_hub unless MODEL names a .safetensors file.
.PHONY: bench-models
bench-models: all bin/model-bench
	$(PYTHON) $(top_srcdir)/bench/models.py bin $(MODEL)

.PHONY: bench-service
bench-service: all bin/service-bench
	bin/service-bench bin/tcopyd
