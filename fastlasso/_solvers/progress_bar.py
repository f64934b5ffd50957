"""A progress bar that imports tqdm only when it is first shown."""

import contextlib
import functools
import math
import sys
import time
from types import TracebackType
from typing import Any, Self

lazy from tqdm.auto import tqdm
lazy from tqdm.std import TqdmDefaultWriteLock

from fastlasso._inputs import options

_DELAY_SECONDS = 2.0
"""Seconds before the bar of `progress=None` appears."""


class _OptionalStream:
    """A proxy that discards output if `stream` is None, closed or broken, so that a bar cannot stop a fit."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        self._call_method("write", text)

    def flush(self) -> None:
        self._call_method("flush")

    def isatty(self) -> bool:
        return bool(self._call_method("isatty"))

    def _call_method(self, name: str, *arguments: str) -> Any:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            return getattr(self._stream, name)(*arguments)


@functools.cache
def _create_bar_class() -> Any:
    """tqdm with its thread lock only. Its process lock starts a subprocess, which fails if descriptor 2 is closed."""
    bar_class: Any = type("Bar", (tqdm,), {})
    bar_class.set_lock(TqdmDefaultWriteLock.th_lock)
    return bar_class


class Progress:
    """A context manager that reports progress towards `total`, which may change or be None, counted in `unit`.

    `show` is True, False, or None for a bar after _DELAY_SECONDS, in a terminal or notebook only.
    """

    def __init__(self, show: bool | None, total: int | None, unit: str) -> None:
        self.total = total
        self.completed_count = 0
        self._unit = unit
        self._bar: Any = None
        self._is_forced = show is not None and options.check_bool("progress", show)
        if show is None:
            self._start_time = time.monotonic() + _DELAY_SECONDS
        else:
            self._start_time = -math.inf if show else math.inf

    def update(self, completed_count: int) -> None:
        """Set the number of completed units, and redraw the bar if its delay has elapsed."""
        self.completed_count = completed_count
        if self._bar is None:
            if time.monotonic() < self._start_time:
                return
            self._bar = self._create_bar()
        self._bar.total = self.total
        self._bar.update(completed_count - self._bar.n)

    def _create_bar(self) -> Any:
        needs_terminal = not self._is_forced and "ipykernel" not in sys.modules
        return _create_bar_class()(
            total=self.total,
            unit=self._unit,
            disable=None if needs_terminal else False,  # None disables the bar unless `file` is a terminal
            leave=self._is_forced,
            file=_OptionalStream(sys.stderr),
            dynamic_ncols=True,  # tqdm otherwise reads the terminal width only for sys.stderr itself
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.close()
