systemdunit_DATA = systemd/tcopyd.service
EXTRA_DIST += systemd/tcopyd.service.in
CLEANFILES += systemd/tcopyd.service

systemd/tcopyd.service: systemd/tcopyd.service.in Makefile
	$(FILL_TEMPLATE) $(top_srcdir)/systemd/tcopyd.service.in >$@
