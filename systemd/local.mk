# The system and the users share one service; a drop-in gives the system's its user and sandbox.
dropindir = $(systemdunitdir)/tcopyd.service.d

systemdunit_DATA = systemd/tcopyd.service
dist_systemdunit_DATA = systemd/system/tcopyd.socket systemd/system/tcopyd-gpu-nodes.service
dist_dropin_DATA = systemd/system/sandbox.conf
systemduserunit_DATA = systemd/tcopyd.service
dist_systemduserunit_DATA = systemd/user/tcopyd.socket
dist_sysusers_DATA = systemd/tcopy.conf
EXTRA_DIST += systemd/tcopyd.service.in
CLEANFILES += systemd/tcopyd.service

systemd/tcopyd.service: systemd/tcopyd.service.in Makefile
	$(FILL_TEMPLATE) $(top_srcdir)/systemd/tcopyd.service.in >$@
