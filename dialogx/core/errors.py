"""The one error that users see."""


class DialogxError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class NotFoundError(DialogxError):
    """No conversation or reply has that id."""


class ConflictError(DialogxError):
    """What was asked for contradicts what is stored."""


class UnavailableError(DialogxError):
    """The database or a server failed. The same request may succeed later."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
