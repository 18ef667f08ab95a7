EXTRA_DIST += bench/bare.py bench/broadcasts.py bench/chart.py bench/gpu.py bench/gpu_busy.py bench/gpu_open.py \
	bench/gpu_torch.py bench/growth.py \
	bench/handover.py bench/host_copy.py bench/kinds.py bench/measure.py bench/models.py \
	bench/pretrained.py bench/run.py bench/streams.py bench/tiers.py bench/updates.py
CLEANFILES += bench.md bench.svg
bench_support = bench/support.c bench/support.h

bench_programs = bin/channel-bench bin/request-bench
bin_channel_bench_SOURCES = bench/channels.c $(bench_support)
bin_channel_bench_LDADD = client/libclient.la
bin_request_bench_SOURCES = bench/requests.c $(bench_support)
bin_request_bench_LDADD = client/libclient.la

if X86_64
bench_programs += bin/dense-bench
bin_dense_bench_SOURCES = bench/dense.c $(bench_support)
bin_dense_bench_LDADD = client/libclient.la
endif

if WITH_CUDA
bench_programs += bin/gpu-bench bin/gpu-model
bin_gpu_bench_SOURCES = bench/gpu.c bench/gpu_support.c bench/gpu_support.h $(bench_support)
bin_gpu_bench_LDADD = client/libclient.la
bin_gpu_model_SOURCES = bench/gpu_model.c bench/gpu_support.c bench/gpu_support.h $(bench_support)
bin_gpu_model_LDADD = client/libclient.la $(JANSSON_LIBS)
endif

check_PROGRAMS += $(bench_programs) bin/bundle-bench bin/model-bench bin/service-bench
bin_bundle_bench_SOURCES = bench/bundles.c $(bench_support)
bin_bundle_bench_LDADD = client/libclient.la
bin_model_bench_SOURCES = bench/models.c $(bench_support)
bin_model_bench_LDADD = client/libclient.la
bin_service_bench_SOURCES = bench/service.c $(bench_support)
bin_service_bench_LDADD = client/libclient.la

# PYTHON must have PyTorch, NumPy, iceoryx2 and fastsafetensors. PARTS picks from those in bench/run.py.
.PHONY: bench
bench: all
	$(MAKE) $(AM_MAKEFLAGS) $(bench_programs)
	PATH="$(abs_top_builddir)/bin:$$PATH" PYTHONPATH=python \
		$(PYTHON) -B $(top_srcdir)/bench/run.py $(PARTS)

# It must have safetensors and fastsafetensors too, and huggingface_hub unless MODEL names a .safetensors file.
.PHONY: bench-models
bench-models: all
	$(MAKE) $(AM_MAKEFLAGS) bin/model-bench
	$(PYTHON) $(top_srcdir)/bench/models.py bin $(MODEL)

# It must have transformers. MODEL is a hub id or a folder, and a dtype to cast it to.
.PHONY: bench-pretrained
bench-pretrained: all
	PYTHONPATH=python $(PYTHON) -B $(top_srcdir)/bench/pretrained.py $(MODEL)

.PHONY: bench-service
bench-service: all
	$(MAKE) $(AM_MAKEFLAGS) bin/service-bench
	bin/service-bench bin/tcopyd

.PHONY: bench-bundles
bench-bundles: all
	$(MAKE) $(AM_MAKEFLAGS) bin/bundle-bench
	bin/bundle-bench bin/tcopyd
