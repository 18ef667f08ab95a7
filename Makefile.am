# One Makefile builds everything; each folder's local.mk adds its part.

ACLOCAL_AMFLAGS = -I build-aux/m4
AM_CPPFLAGS = -include config.h -I$(top_srcdir) -I$(top_srcdir)/client/include \
	$(EVENT_CFLAGS) $(PROTOBUF_CFLAGS) $(JANSSON_CFLAGS) $(CHECK_CFLAGS) $(CUDA_CFLAGS)
AM_CFLAGS = -std=c17 -pthread -fno-semantic-interposition $(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes
AM_CXXFLAGS = -std=c++17 -pthread $(WARNINGS)

FILL_TEMPLATE = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|@bindir[@]|$(bindir)|' \
	-e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
	-e 's|@version[@]|$(VERSION)|'

# Links $@ so that it needs nothing of another machine but glibc.
PORTABLE_LINK = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) -pthread $(CFLAGS) $(LDFLAGS) -o $@
PORTABLE_LIBS = client/.libs/libclient.a $(STATIC_LIBS) $(LIBS) -lm

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES =
CLEAN_FOLDERS =
EXTRA_DIST = .gitignore scripts
TESTS =

# The manual is installed as it lies here, with what it links to.
nobase_dist_doc_DATA = CHANGELOG.md CONTRIBUTING.md README.md \
	docs/architecture.md docs/bench.svg docs/c.md docs/channels.md docs/cli.md \
	docs/compatibility.md docs/copies.md \
	docs/daemon.md docs/files.md docs/gpu.md docs/models.md docs/operations.md docs/performance.md \
	docs/machines.md docs/protocol.md docs/python.md docs/security.md docs/tiers.md docs/vllm.md \
	client/include/tcopy.h proto/catalogue.proto proto/tcopy.proto systemd/system/sandbox.conf \
	examples/consumer.c examples/frames.py examples/live_weights.py examples/model_workers.py \
	examples/producer.c tests/standin/README.md

include src/local.mk
include proto/local.mk
include daemon/local.mk
include client/local.mk
include systemd/local.mk
include examples/local.mk
include bench/local.mk
include tests/local.mk
include tests/fuzz/local.mk
include tests/gpu/local.mk

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +

clean-local:
	rm -rf $(CLEAN_FOLDERS)
