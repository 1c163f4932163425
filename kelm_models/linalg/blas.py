"""SciPy's BLAS and LAPACK routines, applied in place to blocks of a larger matrix.

The wrappers in ``scipy.linalg`` copy every block that is not contiguous, and hold the GIL, so
trials on threads would run one at a time. The function pointers that SciPy exports for Cython do
neither. Matrices are float64 in column order, and symmetric ones use their lower triangle.
:func:`factorise` and :func:`invert` also take float32.
"""

import ctypes
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from kelm_models.arrays import Array

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _routine(module: ModuleType, name: str) -> Callable[..., None]:
    capsule = module.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * signature.count(b"*"))
    return prototype(_capsule_pointer(capsule, signature))


# By the size of a number, in bytes
_potrf = {4: _routine(cython_lapack, "spotrf"), 8: _routine(cython_lapack, "dpotrf")}
_potri = {4: _routine(cython_lapack, "spotri"), 8: _routine(cython_lapack, "dpotri")}
_trtri = _routine(cython_lapack, "dtrtri")
_trsm = _routine(cython_blas, "dtrsm")
_gemm = _routine(cython_blas, "dgemm")
_syrk = _routine(cython_blas, "dsyrk")
_TYPES = {4: np.float32, 8: np.float64}
_ONE, _MINUS_ONE = (ctypes.byref(ctypes.c_double(value)) for value in (1, -1))
# Larger triangular solves are halved, which moves most of the work into faster matrix products.
_LARGEST_DIRECT_DIVISOR = 128


def _int(value: int) -> Any:
    # On little-endian machines this reads the same whether SciPy's integers have 32 or 64 bits.
    return ctypes.byref(ctypes.c_int64(value))


def _matrix(block: Array, n_rows: int, n_columns: int, size: int = 8) -> tuple[int, Any]:
    """The address and the leading dimension. A wrong layout would corrupt memory."""
    leading = block.strides[1] // size if n_columns > 1 else n_rows
    in_column_order = (n_rows == 1 or block.strides[0] == size) and leading >= n_rows
    if block.shape != (n_rows, n_columns) or block.dtype != _TYPES[size] or not in_column_order:
        raise TypeError(f"Expected float{8 * size} of shape {n_rows, n_columns} in column order.")
    return block.ctypes.data, _int(leading)


def factorise(system: Array) -> None:
    """system <- L, where L L' = system."""
    n, failed_at = len(system), ctypes.c_int64(0)
    _potrf[system.itemsize](
        b"L", _int(n), *_matrix(system, n, n, system.itemsize), ctypes.byref(failed_at)
    )
    if failed_at.value:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def invert(factor: Array) -> None:
    """factor <- (L L')^-1"""
    n = len(factor)
    _potri[factor.itemsize](b"L", _int(n), *_matrix(factor, n, n, factor.itemsize), _int(0))


def inverse_diagonal(factor: Array) -> Array:
    """The diagonal of (L L')^-1. The factor is overwritten."""
    n = len(factor)
    _trtri(b"L", b"N", _int(n), *_matrix(factor, n, n), _int(0))
    return np.array([factor[j:, j] @ factor[j:, j] for j in range(n)])


def whiten(block: Array, factor: Array) -> None:
    """block <- block L'^-1"""
    if len(factor) <= _LARGEST_DIRECT_DIVISOR:
        _divide(b"R", b"T", factor, block)
        return
    cut = len(factor) // 32 * 16  # a whole number of the processor's vectors
    head, tail = slice(cut), slice(cut, None)
    whiten(block[:, head], factor[head, head])
    _subtract_product(block[:, tail], block[:, head], factor[tail, head])
    whiten(block[:, tail], factor[tail, tail])


def solve(factor: Array, targets: Array) -> Array:
    """(L L')^-1 targets"""
    solution = np.array(targets, dtype=float, order="F")
    _divide(b"L", b"N", factor, solution)
    _divide(b"L", b"T", factor, solution)
    return solution


def subtract_gram(system: Array, block: Array) -> None:
    """system <- system - block block'"""
    n, k = block.shape
    operands = (_MINUS_ONE, *_matrix(block, n, k), _ONE, *_matrix(system, n, n))
    _syrk(b"L", b"N", _int(n), _int(k), *operands)


def _subtract_product(target: Array, left: Array, right: Array) -> None:
    """target <- target - left right'"""
    (m, n), k = target.shape, left.shape[1]
    factors = (*_matrix(left, m, k), *_matrix(right, n, k))
    _gemm(b"N", b"T", _int(m), _int(n), _int(k), _MINUS_ONE, *factors, _ONE, *_matrix(target, m, n))


def _divide(side: bytes, transpose: bytes, factor: Array, block: Array) -> None:
    m, n = block.shape
    order = m if side == b"L" else n
    operands = (*_matrix(factor, order, order), *_matrix(block, m, n))
    _trsm(side, b"L", transpose, b"N", _int(m), _int(n), _ONE, *operands)
