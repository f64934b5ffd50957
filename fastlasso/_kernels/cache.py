"""The disk cache of compiled kernels. A missing, corrupt or unwritable file only causes a compilation.

Numba has no public interface for this, so the classes override private members of `numba.core.caching`.
"""

import contextlib
import functools
import hashlib
import marshal
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numba
from numba.core import caching

from fastlasso import _tolerances
from fastlasso._kernels.blas import INTEGER_BITS

_CHECKSUM_SIZE = hashlib.sha256().digest_size


@functools.cache
def compute_module_digest(module_name: str) -> str:
    """Hash a module, the tolerances that it names, and every kernel module that it imports, directly or indirectly."""
    loader: Any = getattr(sys.modules[module_name].__spec__, "loader", None)
    if source := loader.get_source(module_name):
        content = source.encode()
        names = re.findall(r"^from ([\w.]+) import", source, re.MULTILINE)
    else:  # installed as bytecode only
        code = loader.get_code(module_name)
        content = marshal.dumps(code)
        names = code.co_names
    digests = [compute_module_digest(name) for name in names if name.startswith("fastlasso._kernels.")]
    tolerances = [item for item in vars(_tolerances).items() if item[0].isupper() and item[0].encode() in content]
    digests.append(repr(tolerances))
    return hashlib.sha256(content + "".join(digests).encode()).hexdigest()[:12]


def _compute_checksum(payload: bytes, key: str) -> bytes:
    return hashlib.sha256(payload + key.encode()).digest()


def _read_verified(path: str, key: str) -> Any:
    """Return the value stored for `key`, or None. Loading corrupt machine code would crash the process."""
    try:
        content = Path(path).read_bytes()
    except OSError:
        return None
    payload = content[:-_CHECKSUM_SIZE]
    return pickle.loads(payload) if content[-_CHECKSUM_SIZE:] == _compute_checksum(payload, key) else None


class _VerifiedFiles(caching.IndexDataCacheFile):
    """Each file ends with a checksum of its content and key.

    The key matters because a failed or concurrent write can leave the index pointing to another signature's data.
    """

    def load(self, key: str) -> Any:
        name = self._load_index().get(key)
        return name and _read_verified(self._data_path(name), key)

    def save(self, key: str, data: Any) -> None:
        super().save(key, (key, data))

    def _load_index(self) -> dict[str, str]:
        return _read_verified(self._index_path, "index") or {}

    def _save_index(self, overloads: dict[str, str]) -> None:
        self._write_atomically(self._index_path, "index", overloads)

    def _save_data(self, name: str, entry: tuple[str, Any]) -> None:
        self._write_atomically(self._data_path(name), *entry)

    def _write_atomically(self, path: str, key: str, value: Any) -> None:
        payload = self._dump(value)
        with self._open_for_write(path) as file:
            file.write(payload + _compute_checksum(payload, key))


class _SourcelessMixin(caching._CacheLocator):
    """Accepts a module that is not a file on disk, as in an archive. Its digest replaces the source stamp."""

    def get_source_stamp(self) -> None:
        return None

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self | None:
        locator = cls(function, source_path)
        try:
            locator.ensure_cache_path()
        except OSError:
            return None
        return locator


class _ConfiguredLocator(_SourcelessMixin, caching.UserProvidedCacheLocator):
    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self | None:
        return super().from_function(function, source_path) if numba.config.CACHE_DIR else None


class _UserWideLocator(_SourcelessMixin, caching.UserWideCacheLocator):
    pass


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_ConfiguredLocator, caching.InTreeCacheLocator, _UserWideLocator)


class KernelCache(caching.FunctionCache):
    """The constructor raises RuntimeError if no cache directory is writable."""

    _impl_class = _KernelCacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedFiles(self.cache_path, self._impl.filename_base, source_stamp=None)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk or a read-only directory
            super().save_overload(signature, compile_result)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        """A string, so that an index written by any Numba version can be unpickled."""
        return repr((numba.__version__, INTEGER_BITS, super()._index_key(signature, codegen)))
