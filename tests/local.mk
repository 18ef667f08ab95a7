# Every test program is a Check runner named *.test, made of the suites linked into it.
TEST_EXTENSIONS = .test .sh
SH_LOG_COMPILER = $(SHELL)
AM_TESTS_ENVIRONMENT = \
	export PATH="$(abs_top_builddir)/bin:$$PATH"; \
	export STANDIN_DIR="$(abs_top_builddir)/tests/standin/.libs";

# PYTHON must have the packages in tests/python/requirements.txt. PYTEST_FLAGS are pytest's.
EXTRA_DIST += tests/python tests/vllm
.PHONY: check-chaos check-python
if WITH_PYTHON
if WITH_CUDA
python_standin = tests/standin/libcuda.la
endif
check-python: all
	$(MAKE) $(AM_MAKEFLAGS) python-package $(python_standin) tests/service/ctl/slow_disk.la
	$(AM_TESTS_ENVIRONMENT) test -n "$(python_standin)" || unset STANDIN_DIR; \
	PYTHONPATH="$(abs_top_builddir)/python" $(PYTHON) -m pytest $(top_srcdir)/tests/python $(PYTEST_FLAGS)

# It downloads 2 GB of models.
check-real-models: all
	PYTHONPATH=python $(PYTHON) -B $(top_srcdir)/tests/python/real_models.py

# It needs root and iproute2, and downloads GPT-2.
check-machines: all
	PYTHONPATH="$(abs_top_builddir)/python" $(PYTHON) -B $(top_srcdir)/tests/python/machines.py
else
check-python:
	@echo "This build has no Python package: configure --with-python." >&2; exit 1
endif

include tests/model/local.mk

if HAVE_CHECK
check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = \
	tests/support/edges.c tests/support/edges.h \
	tests/support/random.h \
	tests/support/reference.c tests/support/reference.h \
	tests/support/runner.c tests/support/runner.h
tests_libsupport_la_LIBADD = $(CHECK_LIBS) -lm

include tests/unit/local.mk
include tests/store/local.mk
include tests/service/local.mk
include tests/chaos/local.mk
include tests/crash/local.mk
include tests/faults/local.mk
include tests/standin/local.mk
include tests/gpu/probes/local.mk
else
check-local:
	@echo "The tests need Check: install the package check, and configure again." >&2; exit 1
endif
