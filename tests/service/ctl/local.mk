tests_service_service_test_SOURCES += \
	tests/service/ctl/ctl.c \
	tests/service/ctl/ctl_daemon.c \
	tests/service/ctl/ctl_metrics.c \
	tests/service/ctl/ctl_models.c \
	tests/service/ctl/ctl_pipes.c \
	tests/service/ctl/ctl_progress.c \
	tests/service/ctl/ctl_run.c \
	tests/service/ctl/ctl_support.c tests/service/ctl/ctl_support.h \
	tests/service/ctl/ctl_terminal.c tests/service/ctl/ctl_terminal.h \
	tests/service/ctl/ctl_tiers.c \
	tests/service/ctl/ctl_top.c \
	tests/service/ctl/ctl_usage.c \
	tests/service/ctl/ctl_views.c \
	tests/service/ctl/doctor.c

# -rpath is what makes libtool build a shared library. It is never installed.
check_LTLIBRARIES += tests/service/ctl/slow_disk.la
tests_service_ctl_slow_disk_la_SOURCES = tests/service/ctl/slow_disk.c
tests_service_ctl_slow_disk_la_LDFLAGS = -module -avoid-version -rpath /nowhere
