# The channels' protocol, under the model checker spin. MODEL_SET=large searches further.
EXTRA_DIST += tests/model/check.sh tests/model/ring.pml
.PHONY: check-model
check-model:
	$(top_srcdir)/tests/model/check.sh $(MODEL_SET)
