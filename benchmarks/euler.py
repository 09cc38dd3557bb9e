"""The linker model by a plain scalar Euler-Maruyama loop, which shares no code with our integrator."""

import numba
import numpy as np
from scipy.interpolate import CubicSpline


def euler_trace(knots, heights, stiffness, molecule, probe, frames, interval, steps, rng):
    """(frames,) q every `interval` of time, in `steps` steps each, from the lowest of the evenly spaced knots."""
    slope = CubicSpline(knots, heights, bc_type="natural").derivative()
    constants = map(float, (knots[np.argmin(heights)], stiffness, molecule, probe, interval / steps))
    return _loop(knots, np.ascontiguousarray(slope.c.T), *constants, frames, steps, rng)


@numba.njit(fastmath=True, error_model="numpy")
def _loop(knots, slope, start, k, molecule, probe, dt, frames, steps, rng):
    trace, x, q = np.empty(frames), start, start
    x_noise, q_noise, per_length = np.sqrt(2 * molecule * dt), np.sqrt(2 * probe * dt), 1 / (knots[1] - knots[0])
    for frame in range(frames):
        for _ in range(steps):
            cell = min(max(int((x - knots[0]) * per_length), 0), len(slope) - 1)
            u, pull = x - knots[cell], k * (x - q)
            x += x_noise * rng.standard_normal() - molecule * dt * (
                (slope[cell, 0] * u + slope[cell, 1]) * u + slope[cell, 2] + pull
            )
            q += q_noise * rng.standard_normal() + probe * dt * pull
        trace[frame] = q
    return trace
