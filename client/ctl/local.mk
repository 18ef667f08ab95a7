bin_PROGRAMS += bin/tcopyctl
bin_tcopyctl_SOURCES = \
	client/ctl/arguments.c client/ctl/arguments.h \
	client/ctl/change.c \
	client/ctl/channels.c client/ctl/channels.h \
	client/ctl/clock.h \
	client/ctl/columns.c client/ctl/columns.h \
	client/ctl/command.c client/ctl/command.h \
	client/ctl/commands.c client/ctl/commands.h \
	client/ctl/doctor.c \
	client/ctl/element.c client/ctl/element.h \
	client/ctl/end.c \
	client/ctl/files.c \
	client/ctl/interrupt.c client/ctl/interrupt.h \
	client/ctl/isolation.c client/ctl/isolation.h \
	client/ctl/list.c \
	client/ctl/main.c \
	client/ctl/metrics.c \
	client/ctl/move.c \
	client/ctl/names.c client/ctl/names.h \
	client/ctl/options.c client/ctl/options.h \
	client/ctl/output.c client/ctl/output.h \
	client/ctl/parse.c client/ctl/parse.h \
	client/ctl/progress.c client/ctl/progress.h \
	client/ctl/ref.c client/ctl/ref.h \
	client/ctl/report.c client/ctl/report.h \
	client/ctl/run.c \
	client/ctl/show.c \
	client/ctl/slice.c client/ctl/slice.h \
	client/ctl/standard_streams.c client/ctl/standard_streams.h \
	client/ctl/tables.c client/ctl/tables.h \
	client/ctl/top.c \
	client/ctl/values.c client/ctl/values.h \
	client/ctl/wait.c
bin_tcopyctl_LDADD = client/libclient.la $(JANSSON_LIBS)

dist_man_MANS = client/ctl/tcopyctl.1 daemon/tcopyd.1

# bash-completion finds a script by its command's name.
completiondir = $(datadir)/bash-completion/completions
completion_DATA = completions/tcopyctl completions/tcopyd
EXTRA_DIST += client/ctl/completion.bash
CLEAN_FOLDERS += completions
$(completion_DATA): client/ctl/completion.bash
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA) $(top_srcdir)/client/ctl/completion.bash $@
