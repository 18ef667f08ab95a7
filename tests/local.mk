# Every test program is a Check runner named *.test, made of the suites linked into it.
TEST_EXTENSIONS = .test .sh
SH_LOG_COMPILER = $(SHELL)
AM_TESTS_ENVIRONMENT = \
	export PATH="$(abs_top_builddir)/bin:$$PATH"; \
	export STANDIN_DIR="$(abs_top_builddir)/tests/standin/.libs";

if HAVE_CHECK
check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = \
	tests/support/edges.c tests/support/edges.h \
	tests/support/random.h \
	tests/support/reference.c tests/support/reference.h \
	tests/support/runner.c tests/support/runner.h
tests_libsupport_la_LIBADD = $(CHECK_LIBS) -lm

include tests/unit/local.mk
include tests/service/local.mk
include tests/standin/local.mk
include tests/gpu/probes/local.mk
else
check-local:
	@echo "The tests need Check: install the package check, and configure again." >&2; exit 1
endif
