"""Compiles kernels, and keeps their machine code between runs.

numba's own cache misses edits to a callee's file, raises where it cannot write or read, and shares
one index among processes that race to update it. Here each entry is one checksummed file, named by
everything that it depends on, so a stale, damaged or unwritable cache only costs time.
"""

import hashlib
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# A plain integer in a kernel. numba would compile a callee anew for each constant, and mixes signs into floats.
I64: Callable[[Any], int] = cast(Any, np.int64)

# Kernels never allocate, so they need no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_DIGEST_BYTES = 32
_IMPORTED = time.time()
_libraries: list[Any] = []  # machine code lives as long as its library


def kernel(function: Function) -> Function:
    """Make a function callable from other kernels, into which it is inlined."""
    jit = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, jit(function))


@cache
def entry_point(function: Callable[[Any, int], int], struct_type: Any) -> int:
    """The address of `function` compiled as int64 f(struct *, int64)."""
    codegen = cpu_target.target_context.codegen()
    identity = (function.__module__, function.__qualname__, struct_type.name, codegen.magic_tuple(), numba.__version__)
    digest, edited = _source_digest(function.__module__)
    key = hashlib.sha256(repr((*identity, digest)).encode()).hexdigest()[:32]
    path = _cache_directory() / f"{function.__name__}-{key}"
    if stored := _read(path):
        name, code = pickle.loads(stored)
        library = codegen.unserialize_library(code)
    else:
        compiled = numba.cfunc(numba.int64(struct_type, numba.int64), **_OPTIONS)(function)
        name, library = compiled.native_name, compiled._library
        if not _IMPORTED <= edited <= time.time() + 1:  # or else this code may be older than the source that names it
            _write(path, pickle.dumps((name, library.serialize_using_object_code())))
    _libraries.append(library)
    return int(library.get_pointer_to_function(name))


def _cache_directory() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root)) / "mpi_pt"


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_DIGEST_BYTES] == hashlib.sha256(content[_DIGEST_BYTES:]).digest():
            return content[_DIGEST_BYTES:]
    return None


def _write(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(hashlib.sha256(content).digest() + content)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@cache
def _source_digest(module: str) -> tuple[str, float]:
    """A digest of a module and of all it imports from this package, however indirectly, and their last edit's time."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = _source(name)
            waiting += [found.decode() for found in re.findall(rb"^from (mpi_pt\.\S+) import", sources[name], re.M)]
    edited = max(os.path.getmtime(str(sys.modules[name].__file__)) for name in sources)
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest(), edited


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()
