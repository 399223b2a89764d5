"""R's approximation of the residual degrees of freedom of loess, from the trace of the smoother matrix L.

The exact values are delta_k = tr(((I - L)(I - L)')^k) for k = 1, 2. Cleveland and Grosse (1991) interpolate between a
global polynomial (z = 1) and an interpolant (z = 0):

    log log((n - delta_k) / tr L) = a + b log z + c log(1 - z) + f(z)

The constants are estimated from R's output by r_reference/calibrate_loess.R, to a residual of 1e-13.
"""

import math

import numpy as np
lazy from scipy.interpolate import BSpline

# For each number of predictors and degree: a, b and c of delta_1, then of delta_2.
_CONSTANTS = {
    (1, 1): ((-1.2823622246, 0.3802660, 0.5886043), (-1.3247443495, 0.2254512, 0.2914126)),
    (1, 2): ((-1.8941421132, 0.3091323, 0.4401023), (-1.6411854901, 0.2822574, 0.2369957)),
    (2, 1): ((-0.9213166759, 0.3346498, 0.6271053), (-0.6862519680, 0.2517230, 0.3898970)),
    (2, 2): ((-1.2931929039, 0.3580278, 0.5555741), (-1.0075316779, 0.2981154, 0.3623232)),
    (3, 1): ((-0.7149193851, 0.3484836, 0.6687687), (-0.3428961947, 0.2969113, 0.4740130)),
    (3, 2): ((-0.9921015546, 0.4171278, 0.6293196), (-0.6651101443, 0.3501989, 0.4371032)),
    (4, 1): ((-0.5247807959, 0.4076457, 0.7207693), (-0.1029629231, 0.3629838, 0.5348889)),
    (4, 2): ((-0.8292033158, 0.4699070, 0.6674802), (-0.4251784067, 0.4291632, 0.4930370)),
}
# f is a cubic spline with these double knots and B-spline coefficients.
_KNOTS = np.repeat([0, 0, 0.1204, 0.2017, 0.2815, 0.3705, 0.4536, 0.5591, 0.7132, 0.8751, 1, 1], 2)
_COEFFICIENTS = np.array([
    0, 0.1682300681, 0.1967097636, 0.1430710102, 0.1147814502, 0.0756556302, 0.0488140102, 0.0237359569,
    0.0255348902, 0.0054852402, 0.0038054701, 0.0058683141, 0.0048320402, 0.0187725602, 0.0310405569,
    0.0663272236, 0.1112707505, 0.1073480913, 0.0927173738, 0.0618177450,
])  # fmt: skip


def approximate_deltas(trace: float, row_count: int, dimension: int, degree: int) -> tuple[float, float]:
    """Return R's ``one.delta`` and ``two.delta``. They are NaN for the negative trace that a tiny span can give."""
    if trace <= 0:
        return math.nan, math.nan
    coefficient_count = math.comb(dimension + degree, degree)
    lower = math.sqrt(coefficient_count / row_count)
    z = min(max((math.sqrt(coefficient_count / trace) - lower) / (1 - lower), 0), 1)
    correction = float(BSpline.construct_fast(_KNOTS, _COEFFICIENTS, 3)(z))
    first, second = (
        row_count - trace * math.exp(math.exp(a + correction) * z**b * (1 - z) ** c)
        for a, b, c in _CONSTANTS[dimension, degree]
    )
    return first, second
