"""Turn a user's function, in numba or plain NumPy, into a kernel."""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted, register_jitable

from remcmpi.compiled.kernels import C_SIGNATURE, SIGNATURE, Doubles, Kernel, Pointer, Table, unpacker
from remcmpi.errors import InputError
from remcmpi.sampler.tempering import slope

_CHECKED = 50  # of a derivative's elements, at most

#: (x, bounds, args) -> the misfit, and a vector and a number whose product is its gradient
_Misfit = Callable[[Doubles, Table, tuple[Any, ...]], tuple[float, Doubles, float]]


class UserFunction:
    """A log density, or a data set's residuals, as `function(x, *args)`.

    It returns its value, or the value and its derivative. Without one, differences stand in.
    An exception cannot cross the compiled sampler, so the kernel notes where it happened and gives NaN.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], args: tuple[Any, ...], residuals: bool, x: Doubles, bounds: Table
    ) -> None:
        """`x` is any point to try it at, and `bounds` (2, parameters) are never reached."""
        compiled = is_jitted(function)
        self.name, self.function, self.residuals, self.bounds = name, function, residuals, bounds
        self.args = tuple(_packable(name, arg) for arg in args) if compiled else tuple(args)
        with np.errstate(all="ignore"):
            first = function(x.copy(), *self.args)
        self.has_derivative = isinstance(first, tuple)
        self.size = self._check_shapes(first, len(x))
        self._misfit = _misfit_of(function, residuals, self.has_derivative, lambda plain: plain)
        self._failure = np.zeros(len(x) + 1)  # a flag, then x
        record = np.zeros(len(x)), self._failure, bounds, self.args
        if compiled:
            kind = numba.typeof(record)
            # Held here too, since the cache may let go of it.
            self._compiled = _compile(function, residuals, self.has_derivative, kind)
            self.kernel = Kernel(ctypes.cast(self._compiled.address, C_SIGNATURE), record, kind)
        else:
            kernel = _kernel_of(self._misfit, lambda _: record, slope.py_func)  # type: ignore[attr-defined]
            self.kernel = Kernel(C_SIGNATURE(np.errstate(all="ignore")(kernel)))

    def raise_failure(self) -> None:
        """Raise what the function raised. Overflow and division by zero only reject a proposal."""
        if not self._failure[0]:
            return
        self._failure[0] = 0.0
        try:
            with np.errstate(all="ignore"):
                self._misfit(self._failure[1:].copy(), self.bounds, self.args)
        except ArithmeticError, np.linalg.LinAlgError:
            return
        raise RuntimeError(f"{self.name} failed at {self._failure[1:]}, though not when called there again")

    @np.errstate(all="ignore")
    def check_derivative(self, x: Doubles) -> None:
        """A wrong derivative would leave the sampler exact but hopelessly slow, so refuse it."""
        value, derivative, multiple = self._misfit(x.copy(), self.bounds, self.args)
        gradient, widths = multiple * np.array(derivative), np.minimum(abs(x) + 1e-3, abs(x - self.bounds).min(0))
        for k in range(0, len(x), -(-len(x) // _CHECKED)):
            # The parameter's scale is not known yet, so try steps of every size.
            steps, axis = widths[k] * 10.0 ** -np.arange(2, 14), np.arange(len(x)) == k
            above, below = (
                [self._misfit(x + h * axis, self.bounds, self.args)[0] for h in side] for side in (steps, -steps)
            )
            slopes = np.subtract(above, below) / ((x[k] + steps) - (x[k] - steps))
            settled = slopes[1:][abs(np.diff(slopes)) <= 1e-3 * abs(slopes[1:])]
            if len(settled) and not np.isclose(slopes, gradient[k], 0.01, 1e-13 * abs(value) / steps[0]).any():
                factor, what = (1.0, "its sum of squares") if self.residuals else (-0.5, "it")
                raise InputError(
                    f"the derivative of {self.name} is wrong: it implies a slope of {factor * gradient[k]:.6g} for"
                    f" {what} along x[{k}], where differences give {factor * settled[0]:.6g}"
                )

    def _check_shapes(self, first: Any, parameters: int) -> int:
        value = np.asarray(first[0] if self.has_derivative else first)
        if value.ndim != self.residuals or value.size == 0 or value.dtype.kind not in "fiu":
            expected = "a one-dimensional array of residuals" if self.residuals else "a number"
            raise InputError(f"{self.name} must return {expected}, not {value.dtype} of shape {value.shape}")
        allowed = {(parameters,), (*value.shape, parameters)}
        if self.has_derivative and (len(first) != 2 or np.shape(first[1]) not in allowed):
            shapes = " or ".join(map(str, sorted(allowed, key=len, reverse=True)))
            raise InputError(f"{self.name} must return its value and a derivative of shape {shapes}")
        return value.size


def _packable(name: str, arg: Any) -> Any:
    array = np.asarray(arg)
    if array.dtype.kind not in "biufc" or (array.ndim == 0 and array.dtype.kind not in "iuf"):
        raise InputError(f"the args of {name} must be real numbers or numeric arrays, since it is compiled")
    return np.array(array, order="C") if array.ndim else array.item()


@lru_cache(64)
def _compile(function: Any, residuals: bool, has_derivative: bool, record_kind: Any) -> Any:
    """Once for each function, whatever data it gets."""
    jit = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    kernel = _kernel_of(_misfit_of(function, residuals, has_derivative, jit), unpacker(record_kind), slope)
    return numba.cfunc(SIGNATURE, error_model="numpy")(kernel)


def _kernel_of(misfit: _Misfit, unpack: Any, slope: Any) -> Callable[..., float]:
    def kernel(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
        own, failure, bounds, args = unpack(context)
        for k in range(len(own)):
            own[k] = x[k]  # the function may change its argument
        try:
            value, derivative, multiple = misfit(own, bounds, args)
            factor = multiple * slope(tempering, value)
            if factor != 0.0:
                for k in range(len(own)):
                    gradient[k] += factor * derivative[k]
        except Exception:
            failure[0] = 1.0
            for k in range(len(own)):
                failure[k + 1] = x[k]
            return np.inf
        return value if np.isfinite(value) else np.inf

    return kernel


def _misfit_of(function: Callable[..., Any], residuals: bool, has_derivative: bool, jit: Any) -> _Misfit:
    if has_derivative:
        combine = _squares if residuals else _doubled
        if not is_jitted(function):
            return lambda x, bounds, args: combine(*_paired(function(x, *args), x))
        return jit(lambda x, bounds, args: combine(*function(x, *args)))
    if residuals:
        value = jit(lambda x, args: np.sum(np.square(function(x, *args))))
    else:
        value = jit(lambda x, args: -2.0 * function(x, *args))

    def by_differences(x: Doubles, bounds: Table, args: tuple[Any, ...]) -> tuple[float, Doubles, float]:
        gradient = np.empty(len(x))
        for k in range(len(x)):
            step = max(1e-7 * min(abs(x[k]), 1.0), 1e-10 * abs(x[k]), 1e-300)
            above, below = x.copy(), x.copy()
            above[k] += min(step, 1e-3 * (bounds[1, k] - x[k]))
            below[k] -= min(step, 1e-3 * (x[k] - bounds[0, k]))
            difference = (value(above, args) - value(below, args)) / max(above[k] - below[k], 1e-300)
            gradient[k] = difference if np.isfinite(difference) else 0.0
        return value(x, args), gradient, 1.0

    return jit(by_differences)


def _paired(result: Any, x: Doubles) -> Any:
    """Outside its support, a function need not trouble with a derivative."""
    return (result, np.zeros(len(x))) if isinstance(result, float) and not np.isfinite(result) else result


@register_jitable
def _doubled(log_density: float, gradient: Doubles) -> tuple[float, Doubles, float]:
    return -2.0 * log_density, gradient, -2.0


@register_jitable
def _squares(residuals: Doubles, derivative: Doubles) -> tuple[float, Doubles, float]:
    """The derivative is the Jacobian J, or already J' r."""
    r, d = np.asarray(residuals, np.float64), np.asarray(derivative, np.float64)
    if derivative.ndim == 1:
        return np.dot(r, r), d, 2.0
    return np.dot(r, r), np.dot(r, d), 2.0
