# The GPU bundle: everything that only hardware can check, in a folder that runs anywhere.
bundle_scripts = tests/gpu/runner/all-of.sh tests/gpu/runner/python.sh tests/gpu/runner/sanitize.sh
EXTRA_DIST += tests/gpu/python tests/gpu/test_bundle.py $(bundle_scripts)
.PHONY: gpu-bundle check-gpu-bundle

if WITH_CUDA
check_PROGRAMS += bin/gpu-run
bin_gpu_run_SOURCES = \
	tests/gpu/old_glibc.c \
	tests/gpu/runner/holder.c tests/gpu/runner/holder.h \
	tests/gpu/runner/main.c \
	tests/gpu/runner/process.c tests/gpu/runner/process.h \
	tests/gpu/runner/report.c tests/gpu/runner/report.h \
	tests/gpu/runner/schedule.c tests/gpu/runner/schedule.h \
	tests/gpu/runner/steps.c tests/gpu/runner/steps.h \
	tests/gpu/runner/summary.c
bin_gpu_run_LDADD = src/libcore.la $(JANSSON_LIBS)

check_PROGRAMS += bin/gpu-hold
bin_gpu_hold_SOURCES = tests/gpu/hold.c
bin_gpu_hold_LDADD = src/libcore.la

check_PROGRAMS += bin/tcopyd-faulty
bin_tcopyd_faulty_SOURCES = $(bin_tcopyd_SOURCES) tests/gpu/fault.c
bin_tcopyd_faulty_LDADD = $(bin_tcopyd_LDADD)

# Each program is linked again, with every library but glibc's inside it.
BUNDLE_LINK = $(AM_V_GEN)$(CC) -pthread $(CFLAGS) $(LDFLAGS) -s -o
BUNDLE_TEST_LIBS = tests/.libs/libsupport.a \
	$$(echo $(CHECK_LIBS) | $(SED) -E 's/-l(check|subunit)([^ ]*)/-l:lib\1\2.a/g') $(PORTABLE_LIBS)
CLEAN_FOLDERS += gpu-bundle

gpu-bundle: all
	$(MAKE) $(AM_MAKEFLAGS) bin/gpu-run bin/gpu-bench bin/gpu-hold bin/gpu-model bin/gpu-probe \
		bin/ipc-exchange bin/runtime-ipc bin/tcopyd-faulty \
		tests/device/device.test tests/service/service.test
	rm -rf $@ && $(MKDIR_P) $@/bin $@/python
	$(BUNDLE_LINK) $@/run $(bin_gpu_run_OBJECTS) $(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/tcopyd $(bin_tcopyd_OBJECTS) tests/gpu/old_glibc.o $(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/tcopyd-faulty $(bin_tcopyd_faulty_OBJECTS) tests/gpu/old_glibc.o \
		$(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/tcopyctl $(bin_tcopyctl_OBJECTS) $(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/demo $(bin_demo_OBJECTS) $(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/gpu-bench $(bin_gpu_bench_OBJECTS) $(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/gpu-model $(bin_gpu_model_OBJECTS) $(PORTABLE_LIBS)
	$(BUNDLE_LINK) $@/bin/device.test $(tests_device_device_test_OBJECTS) $(BUNDLE_TEST_LIBS)
	$(BUNDLE_LINK) $@/bin/service.test $(tests_service_service_test_OBJECTS) $(BUNDLE_TEST_LIBS)
	$(INSTALL) -s bin/gpu-hold bin/gpu-probe bin/ipc-exchange bin/runtime-ipc $@/bin
	$(INSTALL_SCRIPT) $(top_srcdir)/tests/gpu/probes/runtime-ipc.sh \
		$(top_srcdir)/tests/gpu/runner/*.sh $@/bin
	$(INSTALL_DATA) $(top_srcdir)/tests/gpu/python/*.py $(top_srcdir)/bench/gpu_*.py \
		$(top_srcdir)/bench/handover.py $(top_srcdir)/bench/measure.py $@/python
if WITH_PYTHON
	$(MKDIR_P) $@/python/tcopy/bin
	ln -s ../../../bin/tcopyctl $@/python/tcopy/bin
	$(INSTALL_DATA) $(top_srcdir)/client/python/tcopy/*.py $@/python/tcopy
	$(INSTALL) -s python/tcopy/_core.abi3.so $@/python/tcopy
endif
	(git -C $(top_srcdir) describe --always --dirty --abbrev=12 || echo unknown) >$@/commit

check-gpu-bundle: gpu-bundle tests/standin/libcuda.la
	python3 $(top_srcdir)/tests/gpu/test_bundle.py gpu-bundle tests/standin/.libs/libcuda.so.1
else
gpu-bundle check-gpu-bundle:
	@echo "The GPU bundle needs the CUDA Toolkit: configure --with-cuda." >&2; exit 1
endif
