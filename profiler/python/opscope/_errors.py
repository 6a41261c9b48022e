class Error(Exception):
    """The command failed. `status` is its exit status, and the message is its own."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


class UnsupportedError(Error):
    """The model is valid, but has an op or a format that opscope does not support."""


class ExportError(Error):
    """A live model could not be exported. The framework's exception is the `__cause__`."""
