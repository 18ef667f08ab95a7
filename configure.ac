AC_PREREQ([2.69])
AC_INIT([tcopy], [0.2.0])
AC_CONFIG_SRCDIR([proto/local.mk])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CXX
AC_PROG_SED
AM_PROG_AR
LT_INIT([disable-static pic-only])
AC_CANONICAL_HOST
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([AARCH64], [test "$host_cpu" = aarch64])

# TCOPY_REQUIRE(PREFIX, MODULE, PACKAGE): a pkg-config module, and the Debian package that has it.
AC_DEFUN([TCOPY_REQUIRE],
	[PKG_CHECK_MODULES([$1], [$2], [], [AC_MSG_ERROR([$2 is missing: install $3])])])

PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
TCOPY_REQUIRE([EVENT], [libevent_core >= 2.1], [libevent-dev])
TCOPY_REQUIRE([PROTOBUF], [libprotobuf-c >= 1.3], [libprotobuf-c-dev])
TCOPY_REQUIRE([JANSSON], [jansson >= 2.13], [libjansson-dev])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing: install uthash-dev])])
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is missing: install libxxhash-dev])])
AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing: install protobuf-c-compiler])])
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
AC_SEARCH_LIBS([dlopen], [dl])

# The same libraries as archives, where the system has them, for what is carried to other machines.
for flag in $EVENT_LIBS $PROTOBUF_LIBS $JANSSON_LIBS; do
	archive=$($CC -print-file-name="lib${flag#-l}.a")
	AS_CASE([$archive], [/*], [flag=$archive])
	STATIC_LIBS="$STATIC_LIBS $flag"
done
AC_SUBST([STATIC_LIBS])

AC_ARG_WITH([python],
	[AS_HELP_STRING([--with-python@<:@=PROGRAM@:>@], [build the Python package too, in python/ @<:@if Python has its headers@:>@])],
	[], [with_python=auto])
AS_CASE([$with_python], [no|yes|auto], [PYTHON=python3], [PYTHON=$with_python])
AC_MSG_CHECKING([for the headers of Python 3.11 or later])
python_include=$("$PYTHON" -c 'import sys, sysconfig
print(sysconfig.get_path("include") if sys.hexversion >= 0x030b0000 else "")' 2>/dev/null)
AS_IF([test "$with_python" != no && test -f "$python_include/Python.h"], [have_python=yes], [have_python=no])
AC_MSG_RESULT([$have_python])
AS_IF([test "$have_python" = no && test "$with_python" != no && test "$with_python" != auto],
	[AC_MSG_ERROR([$PYTHON is not Python 3.11 or later with its headers: install python3-dev])])
AC_SUBST([PYTHON])
AC_SUBST([PYTHON_CFLAGS], ["-isystem $python_include"])
AM_CONDITIONAL([WITH_PYTHON], [test "$have_python" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wformat=2 -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror" CUDA_WARNINGS="-Xptxas --warning-as-error"])
AC_SUBST([WARNINGS])
AC_SUBST([CUDA_WARNINGS])

AC_ARG_WITH([systemdunitdir],
	[AS_HELP_STRING([--with-systemdunitdir=DIR], [where the system's units go @<:@PREFIX/lib/systemd/system@:>@])],
	[], [with_systemdunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdunitdir], [$with_systemdunitdir])
AC_ARG_WITH([systemduserunitdir],
	[AS_HELP_STRING([--with-systemduserunitdir=DIR], [where the users' units go @<:@PREFIX/lib/systemd/user@:>@])],
	[], [with_systemduserunitdir='${prefix}/lib/systemd/user'])
AC_SUBST([systemduserunitdir], [$with_systemduserunitdir])
AC_ARG_WITH([sysusersdir],
	[AS_HELP_STRING([--with-sysusersdir=DIR], [where the daemon's user is declared @<:@PREFIX/lib/sysusers.d@:>@])],
	[], [with_sysusersdir='${prefix}/lib/sysusers.d'])
AC_SUBST([sysusersdir], [$with_sysusersdir])

# Only nvcc and the toolkit's headers are needed: the driver is loaded at run time.
AC_ARG_WITH([cuda],
	[AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [support GPUs, with the CUDA Toolkit in DIR @<:@if found@:>@])],
	[], [with_cuda=auto])
AS_CASE([$with_cuda],
	[no], [NVCC=],
	[yes|auto], [AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin])],
	[AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])
AS_IF([test -n "$NVCC"], [
	cuda_root=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
	AS_IF([test "$cuda_root" != /usr], [CUDA_CFLAGS="-isystem $cuda_root/include"])
	saved_CPPFLAGS=$CPPFLAGS
	CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS"
	AC_MSG_CHECKING([for cuda.h of CUDA 12 or later])
	AC_COMPILE_IFELSE(
		[AC_LANG_SOURCE([[#include <cuda.h>
			_Static_assert(CUDA_VERSION >= 12000, "too old");]])],
		[AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); NVCC=])
	CPPFLAGS=$saved_CPPFLAGS
])
AS_IF([test -z "$NVCC" && test "$with_cuda" != no && test "$with_cuda" != auto],
	[AC_MSG_ERROR([no CUDA Toolkit 12 or later: name its folder with --with-cuda=DIR, or build --without-cuda])])

# Machine code for each listed GPU generation that this nvcc knows, and PTX for later ones.
AC_ARG_VAR([CUDA_ARCHS], [GPU generations to compile for @<:@75 80 86 89 90 100 120@:>@])
AS_IF([test -n "$NVCC"], [
	for arch in ${CUDA_ARCHS:-75 80 86 89 90 100 120}; do
		"$NVCC" --list-gpu-code | grep -qx "sm_$arch" || continue
		CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$arch,code=sm_$arch"
		cuda_archs="$cuda_archs sm_$arch"
		: "${oldest_arch:=$arch}"
	done
	AS_IF([test -z "$cuda_archs"], [AC_MSG_ERROR([$NVCC knows none of CUDA_ARCHS="$CUDA_ARCHS"])])
	CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$oldest_arch,code=compute_$oldest_arch"
	cuda_summary="$NVCC, for$cuda_archs"
], [
	cuda_summary="none, so this build is for host memory alone"
])
AC_SUBST([CUDA_CFLAGS])
AC_SUBST([CUDA_GENCODE])
AM_CONDITIONAL([WITH_CUDA], [test -n "$NVCC"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_NOTICE([CUDA Toolkit: $cuda_summary])
