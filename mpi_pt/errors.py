"""Failures that are explained to the user without a traceback."""


class InputError(ValueError):
    """A config, file or argument that cannot be used. The message names the key or line, and the cause."""


class StorageError(OSError):
    """A stored file is damaged, or could not be written. The message names the file."""


class Stopped(Exception):
    """The wall time ran out or a signal arrived. Work is saved, and repeating the call carries on."""
