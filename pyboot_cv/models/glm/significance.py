"""Tests of deviance decreases between nested models. As in R's tables, an undefined test is NaN."""

from typing import NamedTuple

import numpy as np
import scipy

from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError

type _Numbers = Floats | Ints | float
_TESTS = {"F": "F", "Chisq": "Chisq", "LRT": "Chisq", "none": None}


class FTest(NamedTuple):
    """F statistics and their p-values."""

    statistic: Floats
    p_value: Floats


def resolve_test_name(test: object) -> str | None:
    """Return 'F', 'Chisq' or None for any of R's values of ``test``."""
    if isinstance(test, str) and test in ("Rao", "Cp"):
        raise PybootError(f"R's test {test!r} is not ported. Use 'F' or 'Chisq'.")
    return None if test is None else _TESTS[match_choice("test", test, list(_TESTS))]


def compute_chi_square_p_value(statistic: _Numbers, df: _Numbers) -> Floats:
    """Return the upper tail probability. ``statistic`` and ``df`` are negative if the larger model is listed first."""
    oriented = np.sign(df) * np.asarray(statistic, float)
    return np.where((np.abs(df) > 0) & (oriented >= 0), scipy.special.chdtrc(np.abs(df), np.abs(oriented)), np.nan)


@np.errstate(all="ignore")
def compute_f_test(decreases: _Numbers, df: _Numbers, scale: _Numbers, residual_df: _Numbers) -> FTest:
    """Test ``decreases / df`` against ``scale``, which was estimated on ``residual_df`` degrees of freedom."""
    ratio = np.divide(decreases, df) / np.asarray(scale)
    ratio = np.where((np.abs(df) > 0) & (ratio >= 0), ratio, np.nan)
    return FTest(ratio, scipy.special.fdtrc(np.abs(df), residual_df, ratio))
