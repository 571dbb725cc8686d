"""The one error that users are expected to mend themselves."""

from collections.abc import Iterable
from os import PathLike


class InputError(Exception):
    """Bad input. Each problem names the file or option, the cause and the remedy."""

    def __init__(self, subject: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(subject, cause, remedy)
        self.problems = [f"{subject}: {cause}. {remedy}."]

    def __str__(self) -> str:
        return "\n".join(self.problems)


def raise_together(errors: Iterable[InputError]) -> None:
    """Raise one error that lists every problem, so that one round of mending is enough."""
    errors = list(errors)
    if errors:
        errors[0].problems = [problem for error in errors for problem in error.problems]
        raise errors[0]
