"""Exceptions for expected failures, which are shown to the user without a traceback."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """A part of a message that names an argument, such as `live_label`.

    It is rendered in parentheses after the preceding text: as a flag by the CLI, as a control by the UI, and as the
    argument name by the library. An interface that lacks the parameter omits it, so the text must read well alone.
    """

    name: str


MessagePart = str | Parameter
ParameterFormatter = Callable[[str], str | None]
"""Maps a parameter's name to its name in one interface, or to None to omit it."""


def _format_argument(name: str) -> str:
    return f"`{name}`"


def format_message(parts: Iterable[MessagePart], format_parameter: ParameterFormatter = _format_argument) -> str:
    """Concatenate `parts`. Text is never parsed, so a file or dataset name that resembles a flag is unchanged."""

    def format_part(part: MessagePart) -> str:
        if not isinstance(part, Parameter):
            return str(part)
        label = format_parameter(part.name)
        return f" ({label})" if label else ""

    return "".join(map(format_part, parts))


class SpooflensError(Exception):
    """An expected failure. Its message is one line that names the cause and, where there is one, the remedy.

    Its `args` are the parts of the message: `SpooflensError(f"{path} exists; replace it", Parameter("replace"))`.
    To add context, pass them on: `SpooflensError(f"{path.name}: ", *error.args)`.
    """

    def __str__(self) -> str:
        return format_message(self.args)


class UsageError(SpooflensError):
    """An argument is invalid, such as an unknown method or a setting out of range."""


class UnreadableFileError(SpooflensError):
    """One input file cannot be read. Processing of the other files can continue."""


class CanceledError(SpooflensError):
    """The user canceled the operation."""


def format_error(error: BaseException, format_parameter: ParameterFormatter = _format_argument) -> str:
    """Return a single-line message for `error`. An `OSError` gives its description and file name."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    message = format_message(error.args, format_parameter) if isinstance(error, SpooflensError) else str(error)
    return " ".join(message.split())
