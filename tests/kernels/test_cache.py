"""Damaged and unwritable cache files. These tests also detect changes to the overridden members of Numba."""

import contextlib
import errno
import os
import types
from unittest import mock

import numba
import pytest

from fastlasso._kernels import cache
from fastlasso._kernels.jit import kernel

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


def double(value):
    return 2 * value


def create_kernel():
    """Return a dispatcher with nothing in memory, as in a new process."""
    with mock.patch("fastlasso._kernels.jit.compute_module_digest", return_value="digest"):
        return kernel(types.FunctionType(double.__code__, globals()))


def count_compilations(value=1.5):
    dispatcher = create_kernel()
    assert dispatcher(value) == 2 * value
    return dispatcher.stats.cache_misses.total()


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def flip_middle_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@contextlib.contextmanager
def limit_file_size(byte_count):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(autouse=True)
def use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda content: b"", lambda content: content[:-50], lambda content: content[::-1], flip_middle_bit],
    ids=["empty", "truncated", "garbage", "one bit"],
)
def test_corrupt_file_is_recompiled_and_repaired(corrupt, suffix, tmp_path):
    assert count_compilations() == 1
    (path,) = tmp_path.rglob(f"*{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_compilations(), count_compilations()] == [1, 0]


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_unreadable_file_is_recompiled_and_repaired(suffix, tmp_path):
    count_compilations()
    (path,) = tmp_path.rglob(f"*{suffix}")
    path.unlink()
    path.symlink_to(path)  # unlike permissions, a symlink loop also stops root
    assert [count_compilations(), count_compilations()] == [1, 0]


def test_data_of_another_signature_is_rejected(tmp_path):
    count_compilations(1.5)
    count_compilations(1)
    float_path, integer_path = sorted(tmp_path.rglob("*.nbc"))
    float_path.write_bytes(integer_path.read_bytes())
    assert [count_compilations(1.5), count_compilations(1.5), count_compilations(1)] == [1, 0, 0]


@pytest.mark.parametrize(("byte_count", "expected_suffixes"), [(10, []), (4096, [".nbi"])])
def test_full_disk_leaves_no_partial_file(byte_count, expected_suffixes, tmp_path):
    with limit_file_size(byte_count):
        assert count_compilations() == 1
    assert [path.suffix for path in list_files(tmp_path)] == expected_suffixes
    assert [count_compilations(), count_compilations()] == [1, 0]


def test_directory_that_becomes_read_only_after_import(tmp_path):
    dispatcher = create_kernel()
    with mock.patch.object(os, "replace", side_effect=OSError(errno.EROFS, "Read-only file system")):
        assert dispatcher(1.5) == 3
    assert list_files(tmp_path) == []


@pytest.mark.parametrize(("module", "name", "value"), [(cache, "INTEGER_BITS", 16), (numba, "__version__", "0.0")])
def test_key_includes_the_blas_integer_width_and_numba_version(module, name, value):
    assert count_compilations() == 1
    with mock.patch.object(module, name, value):
        assert count_compilations() == 1
    assert count_compilations() == 0
