"""A progress bar never stops a fit."""

import errno
import io
import subprocess
import sys

import pytest

import fastlasso as fl
from fastlasso._solvers import progress_bar as progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class BrokenPipe(Terminal):
    def write(self, text):
        raise OSError(errno.EPIPE, "Broken pipe")


def create_closed_stream():
    stream = io.TextIOWrapper(io.BytesIO())
    stream.close()
    return stream


def fit_lasso(progress_option):
    return fl.lasso([[1], [-1]], [3, -3], alpha=1, progress=progress_option).coef[0]


@pytest.fixture(autouse=True)
def remove_delay(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0.0)


@pytest.mark.parametrize("progress_option", [True, None])
@pytest.mark.parametrize("create_stream", [lambda: None, create_closed_stream, BrokenPipe])
def test_fit_completes_without_usable_streams(create_stream, progress_option, monkeypatch):
    monkeypatch.setattr(sys, "stderr", create_stream())
    monkeypatch.setattr(sys, "stdout", create_stream())
    assert fit_lasso(progress_option) == pytest.approx(2)


@pytest.mark.parametrize("create_stdout", [lambda: None, create_closed_stream, io.StringIO])
@pytest.mark.parametrize(
    ("stderr_type", "progress_option", "expected"),
    [(Terminal, None, True), (Terminal, False, False), (io.StringIO, None, False), (io.StringIO, True, True)],
)
def test_bar_depends_only_on_stderr_and_the_option(stderr_type, progress_option, expected, create_stdout, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stderr_type())
    monkeypatch.setattr(sys, "stdout", create_stdout())
    fit_lasso(progress_option)
    assert ("model" in sys.stderr.getvalue()) == expected


def test_fit_completes_with_a_closed_stderr_descriptor():
    code = "import os, fastlasso as fl; os.close(2); print(fl.lasso([[1], [-1]], [3, -3], 1, progress=True).coef[0])"
    process = subprocess.run([sys.executable, "-u", "-c", code], capture_output=True, text=True, check=True)
    assert float(process.stdout) == pytest.approx(2)
