"""Turn a user's function, in numba or plain NumPy, into a kernel."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted, register_jitable

from remcmpi.compiled.kernels import C_SIGNATURE, SIGNATURE, Doubles, Kernel, Pointer, unpacker
from remcmpi.errors import InputError
from remcmpi.sampler.tempering import slope

_CHECKED = 50  # of a derivative's elements, at most


class UserFunction:
    """A log density, or a data set's residuals, as `function(x, *args)`.

    It returns its value, or the value and its derivative. Without one, differences stand in.
    An exception cannot cross the compiled sampler, so the kernel notes where it happened and gives NaN.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], args: tuple[Any, ...], residuals: bool, x: Doubles
    ) -> None:
        self.name, self.function, self.args, self.residuals = name, function, args, residuals
        first = function(x.copy(), *args)
        self.has_derivative = isinstance(first, tuple)
        self.size = self._check_shapes(first, len(x))
        self._failure = _Failure(np.zeros(len(x) + 1))
        self.kernel = self._compile(len(x))

    def raise_failure(self) -> None:
        """Raise what the function raised. Overflow and division by zero only reject a proposal."""
        if not self._failure.at[0]:
            return
        self._failure.at[0] = 0.0
        try:
            self.function(self._failure.at[1:].copy(), *self.args)
        except (ArithmeticError, np.linalg.LinAlgError):
            return
        raise RuntimeError(
            f"{self.name} failed at {self._failure.at[1:]}, though not when called there again"
        )

    def check_derivative(self, x: Doubles, widths: Doubles) -> None:
        """A wrong derivative would leave the sampler exact but hopelessly slow, so refuse it."""
        misfit = self._misfit(self.function, python=True)
        value, gradient = misfit(x.copy())
        for k in range(0, len(x), -(-len(x) // _CHECKED)):
            steps, axis = widths[k] * np.array([1e-2, 1e-4, 1e-6, 1e-8]), np.arange(len(x)) == k
            with np.errstate(all="ignore"):
                slopes = np.array([misfit(x + h * axis)[0] - misfit(x - h * axis)[0] for h in steps]) / (2 * steps)
                wrong = abs(slopes - gradient[k]) > 0.01 * abs(slopes) + 1e-14 * abs(value) / steps + 1e-12
            if wrong.all():
                factor, what = (1.0, "its sum of squares") if self.residuals else (-0.5, "it")
                raise InputError(
                    f"the derivative of {self.name} is wrong: it implies a slope of {factor * gradient[k]:.6g} for"
                    f" {what} along x[{k}], where differences give {factor * slopes[2]:.6g}"
                )

    def _check_shapes(self, first: Any, parameters: int) -> int:
        value = np.asarray(first[0] if self.has_derivative else first)
        if value.ndim != self.residuals or value.size == 0:
            expected = "a one-dimensional array of residuals" if self.residuals else "a number"
            raise InputError(f"{self.name} must return {expected}, not shape {value.shape}")
        allowed = {(parameters,), (*value.shape, parameters)}
        if self.has_derivative and (len(first) != 2 or np.shape(first[1]) not in allowed):
            shapes = " or ".join(map(str, sorted(allowed, key=len, reverse=True)))
            raise InputError(f"{self.name} must return its value and a derivative of shape {shapes}")
        return value.size

    def _misfit(
        self, function: Callable[..., Any], python: bool
    ) -> Callable[[Doubles], tuple[float, Doubles]]:
        """x -> the misfit and its gradient."""
        args = self.args
        wrap: Any = (lambda f: f) if python else numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
        if self.has_derivative:
            combine = _squares if self.residuals else _doubled
            return wrap(lambda x: combine(*function(x, *args)))
        if self.residuals:
            value = wrap(lambda x: np.sum(function(x, *args) ** 2))
        else:
            value = wrap(lambda x: -2.0 * function(x, *args))

        def by_differences(x: Doubles) -> tuple[float, Doubles]:
            gradient = np.empty(len(x))
            for k in range(len(x)):
                centre, step = x[k], 1e-6 * abs(x[k]) + 1e-12
                x[k] = centre + step
                above = value(x)
                x[k] = centre - step
                difference = (above - value(x)) / (2 * step)
                x[k], gradient[k] = centre, difference if np.isfinite(difference) else 0.0
            return value(x), gradient

        return wrap(by_differences)

    def _compile(self, size: int) -> Kernel:
        python = not is_jitted(self.function)
        misfit = self._misfit(self.function, python)
        view: Any = _view if python else numba.carray
        slope_at: Any = slope.py_func if python else slope  # type: ignore[attr-defined]
        unpack: Any = (lambda _: self._failure) if python else _unpack

        def kernel(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
            try:
                value, derivative = misfit(view(x, size).copy())
            except Exception:
                failure = unpack(context).at
                failure[0] = 1.0
                for k in range(size):
                    failure[k + 1] = x[k]
                return np.nan
            factor = slope_at(tempering, value)
            if factor != 0.0:
                for k in range(size):
                    gradient[k] += factor * derivative[k]
            return value if value == value else np.inf

        if python:
            return Kernel(C_SIGNATURE(np.errstate(all="ignore")(kernel)))
        self._compiled = numba.cfunc(SIGNATURE, error_model="numpy")(kernel)
        return Kernel(ctypes.cast(self._compiled.address, C_SIGNATURE), self._failure)


class _Failure(NamedTuple):
    at: Doubles  # (parameters + 1,) a flag, then x


_unpack = unpacker(_Failure)


def _view(pointer: Pointer, size: int) -> Doubles:
    return np.array(pointer[:size])


@register_jitable
def _doubled(log_density: float, gradient: Doubles) -> tuple[float, Doubles]:
    return -2.0 * log_density, -2.0 * gradient


@register_jitable
def _squares(residuals: Doubles, derivative: Doubles) -> tuple[float, Doubles]:
    """The derivative is the Jacobian J, or already J' r."""
    if derivative.ndim == 1:
        return np.dot(residuals, residuals), 2.0 * derivative
    return np.dot(residuals, residuals), 2.0 * np.dot(residuals, derivative)
