"""The errors and warnings that users see."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from os import PathLike


class ProfileError(ValueError):
    """Input that cannot be used. The message names the source, the cause and the next step."""


class ServerError(ProfileError):
    """A server failure that the frames did not cause, so the same fit may succeed later."""


@contextlib.contextmanager
def prefix_errors(context: str | PathLike[str], unless_any_of: Iterable[str] = ()) -> Iterator[None]:
    """Prefixes the message of any ProfileError raised inside with `context`, and preserves its type.

    A message that already starts with `context`, or with one of `unless_any_of`, is left as it is.
    """
    try:
        yield
    except ProfileError as error:
        if str(error).startswith(tuple(f"{name}: " for name in (context, *unless_any_of))):
            raise
        raise type(error)(f"{context}: {error}") from None


def log_warning(context: str | PathLike[str], message: str) -> None:
    logging.getLogger("tfp_profiles").warning("%s: %s", context, message)
