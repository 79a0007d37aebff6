"""The error for faults that a user can fix, and helpers that word it."""

from collections.abc import Collection
from itertools import islice


class UserError(Exception):
    """Bad input. The message names the file or setting and the remedy, and is shown without a traceback."""


class SomeFailed(Exception):
    """A batch is done, except for the items that have been named."""


class Stopped(Exception):
    """A signal has ended some work, with nothing lost. The message says how to go on."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.status = 128 + signal


def not_finite() -> UserError:
    return UserError(
        "The model's output is not a finite number. Its training diverged, or it or a pretrained part is damaged. "
        "Train it at a lower --model.optimization.learning_rate, or copy it again."
    )


def some_of(items: Collection[object], limit: int = 3) -> str:
    """The first few items and a count of the others: 'a, b, c and 12 more'."""
    shown = ", ".join(str(item) for item in islice(items, limit))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def root_cause(error: BaseException) -> BaseException:
    """The innermost error, or the first of ours."""
    while error.__cause__ and not isinstance(error, UserError):
        error = error.__cause__
    return error


def require_positive(group: str, **settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not value > 0:
            raise UserError(f"{group}.{name} must be above 0, but is {value}.")


def require_fraction(group: str, **settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < 1:
            raise UserError(f"{group}.{name} must be at least 0 and below 1, but is {value}.")
