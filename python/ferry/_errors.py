"""What Ferry raises."""


class Error(RuntimeError):
    """A failure. `hint` says what to do about it."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InputError(Error, ValueError):
    """The arguments or the data are wrong."""


Error.__module__ = InputError.__module__ = "ferry"
