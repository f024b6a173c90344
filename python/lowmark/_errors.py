class LowmarkError(Exception):
    """The broker could not be found, started or reached."""


class AdminError(LowmarkError):
    """The admin API refused a request. The message names the field at fault."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.message = message
        self.status = status

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})"


class FaultNeverFired(AssertionError):
    """A fault met no request, so the test did not prove what it was written to prove."""
