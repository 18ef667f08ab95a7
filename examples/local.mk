noinst_PROGRAMS += bin/producer bin/consumer bin/demo
bin_producer_SOURCES = examples/producer.c
bin_producer_LDADD = client/libclient.la
bin_consumer_SOURCES = examples/consumer.c
bin_consumer_LDADD = client/libclient.la
bin_demo_SOURCES = examples/demo.c
bin_demo_LDADD = client/libclient.la $(JANSSON_LIBS)
