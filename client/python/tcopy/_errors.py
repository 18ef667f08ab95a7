"""The exceptions: one for each status of the C API."""


class Error(Exception):
    """The base of all of tcopy's exceptions."""


class InvalidArgument(Error, ValueError):
    """An argument makes no sense, or a file is damaged."""


class NotFound(Error, LookupError):
    """There is no such name, key, token, file or device, or the object was deleted."""


class OutOfMemory(Error, MemoryError):
    """The device, or a limit on it, has no room."""


class PermissionDenied(Error, PermissionError):
    """A tensor is read-only, or another user's."""


class Timeout(Error, TimeoutError):
    """A wait ran out of time."""


class Conflict(Error):
    """A name is not at the version that `if_version` asked for, or its lock was lost."""


class Unsupported(Error):
    """tcopy, or the other library, has no way to do this."""


class DeviceError(Error):
    """The GPU or its driver failed."""


class Disconnected(Error, ConnectionError):
    """There is no daemon, it went away, or the client is closed."""


class LimitExceeded(Error):
    """A limit on something other than memory was reached: on descriptors, for one."""


class SystemFailure(Error, OSError):
    """A system call failed."""


# These add the built-in that one of Python's protocols prescribes.


class WrongType(InvalidArgument, TypeError):
    """An argument is of the wrong type."""


class NoSuchKey(NotFound, KeyError):
    """A bundle has no such key."""

    __str__ = Exception.__str__


class BadIndex(InvalidArgument, IndexError):
    """An index is outside the tensor."""


class NotExportable(Unsupported, BufferError):
    """A way to export a tensor cannot describe this one."""


BY_STATUS = (
    Error,
    InvalidArgument,
    NotFound,
    OutOfMemory,
    PermissionDenied,
    Timeout,
    Conflict,
    Unsupported,
    DeviceError,
    Disconnected,
    LimitExceeded,
    SystemFailure,
    Error,
)
