EXTRA_DIST += bench/host_copy.py

# PYTHON must have PyTorch.
PYTHON = python3

.PHONY: bench
bench: all
	bin/tcopyctl run --threads 2 -- $(PYTHON) $(top_srcdir)/bench/host_copy.py \
		client/.libs/libtcopy.so
