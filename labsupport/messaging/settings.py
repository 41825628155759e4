"""Checks on what the two constructors are given."""

import inspect
from numbers import Real
from typing import Any

DEFERS_ITS_WORK = (
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)


def check_amount(name: str, value: Any, *, or_zero: bool = False) -> None:
    if not (isinstance(value, Real) and (float(value) > 0 or (or_zero and value == 0))):
        least = "zero or more" if or_zero else "more than zero"
        raise ValueError(f"{name} must be {least}, not {value!r}.")


def check_range(name: str, value: object, lowest: int, highest: int) -> None:
    if not (isinstance(value, int) and lowest <= value <= highest):
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest}, not {value!r}."
        )


def check_function(name: str, function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be a function, not {function!r}.")
    if any(test(function) or test(function.__call__) for test in DEFERS_ITS_WORK):
        raise TypeError(
            f"{name} must do its work before it returns, so it cannot be `async def` or `yield`."
        )
