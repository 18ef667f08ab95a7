# The daemon's store, linked without its connections.
check_PROGRAMS += tests/store/store.test
TESTS += tests/store/store.test
tests_store_store_test_SOURCES = tests/store/store.c $(store_sources)
tests_store_store_test_LDADD = tests/libsupport.la $(bin_tcopyd_LDADD)
