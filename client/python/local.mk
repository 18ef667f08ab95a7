# The Python package, assembled in python/tcopy with the programs inside it.
python_sources = \
	client/python/tcopy/__init__.py \
	client/python/tcopy/_arguments.py \
	client/python/tcopy/_arrays.py \
	client/python/tcopy/_awaiting.py \
	client/python/tcopy/_broadcast.py \
	client/python/tcopy/_bundle.py \
	client/python/tcopy/_channel.py \
	client/python/tcopy/_client.py \
	client/python/tcopy/_collate.py \
	client/python/tcopy/_connecting.py \
	client/python/tcopy/_copies.py \
	client/python/tcopy/_core.pyi \
	client/python/tcopy/_daemon.py \
	client/python/tcopy/_delivery.py \
	client/python/tcopy/_dtypes.py \
	client/python/tcopy/_errand.py \
	client/python/tcopy/_errors.py \
	client/python/tcopy/_export.py \
	client/python/tcopy/_fence.py \
	client/python/tcopy/_frame.py \
	client/python/tcopy/_indexing.py \
	client/python/tcopy/_keeper.py \
	client/python/tcopy/_lane.py \
	client/python/tcopy/_lost.py \
	client/python/tcopy/_mirror.py \
	client/python/tcopy/_modules.py \
	client/python/tcopy/_parking.py \
	client/python/tcopy/_peers.py \
	client/python/tcopy/_pickles.py \
	client/python/tcopy/_programs.py \
	client/python/tcopy/_progress.py \
	client/python/tcopy/_puts.py \
	client/python/tcopy/_reader.py \
	client/python/tcopy/_resident.py \
	client/python/tcopy/_roll.py \
	client/python/tcopy/_state_dicts.py \
	client/python/tcopy/_streaming.py \
	client/python/tcopy/_tensor.py \
	client/python/tcopy/_transfer.py \
	client/python/tcopy/_vllm_engine.py \
	client/python/tcopy/_vllm_loader.py \
	client/python/tcopy/_vllm_refusals.py \
	client/python/tcopy/_vllm_storages.py \
	client/python/tcopy/_watch.py \
	client/python/tcopy/distributed.py \
	client/python/tcopy/py.typed \
	client/python/tcopy/torch.py \
	client/python/tcopy/transformers.py \
	client/python/tcopy/vllm.py
EXTRA_DIST += pyproject.toml client/python/build_hook.py client/python/core/core.map $(python_sources)

.PHONY: python-package

if WITH_PYTHON
noinst_LTLIBRARIES += client/python/libbinding.la
client_python_libbinding_la_SOURCES = \
	client/python/core/arrays.c \
	client/python/core/bundle.c \
	client/python/core/call.c \
	client/python/core/call.h \
	client/python/core/channel.c \
	client/python/core/client.c \
	client/python/core/convert.c \
	client/python/core/copy.c \
	client/python/core/core.h \
	client/python/core/dlpack.c \
	client/python/core/dlpack.h \
	client/python/core/frame.c \
	client/python/core/frame.h \
	client/python/core/handle.c \
	client/python/core/handle.h \
	client/python/core/memory.c \
	client/python/core/memory.h \
	client/python/core/module.c \
	client/python/core/operands.c \
	client/python/core/operands.h \
	client/python/core/plain.c \
	client/python/core/plain.h \
	client/python/core/poller.c \
	client/python/core/python.h \
	client/python/core/quick.c \
	client/python/core/tensor.c \
	client/python/core/transfer.c
client_python_libbinding_la_CPPFLAGS = $(AM_CPPFLAGS) $(PYTHON_CFLAGS)

python_package = python/tcopy/__init__.py python/tcopy/_core.abi3.so python/tcopy/bin/tcopyd \
	python/tcopy/bin/tcopyctl
noinst_DATA = $(python_package)
CLEAN_FOLDERS += python

python/tcopy/__init__.py: $(python_sources)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA) $(top_srcdir)/client/python/tcopy/*.* $(@D)

python/tcopy/_core.abi3.so: client/python/libbinding.la client/libclient.la
	$(PORTABLE_LINK) -shared -Wl,-z,nodelete -Wl,--wrap=stdin \
		-Wl,--version-script=$(top_srcdir)/client/python/core/core.map \
		-u PyInit__core client/python/.libs/libbinding.a $(PORTABLE_LIBS)

python/tcopy/bin/tcopyd: bin/tcopyd client/libclient.la
	$(PORTABLE_LINK) $(bin_tcopyd_OBJECTS) $(PORTABLE_LIBS)

python/tcopy/bin/tcopyctl: bin/tcopyctl
	$(PORTABLE_LINK) $(bin_tcopyctl_OBJECTS) $(PORTABLE_LIBS)

python-package: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) $(python_package)
endif
