import inspect
from collections.abc import Callable
from typing import Any


def is_deferred(function: Callable[..., Any]) -> bool:
    """Whether calling it runs none of its body."""
    tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return any(test(function) for test in tests)
