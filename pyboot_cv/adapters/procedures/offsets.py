"""An offset for an estimator that takes none, expressed through its response and sample weights."""

import numpy as np

from pyboot_cv.families import Family
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError

# Two means and their product. A variance function that is a power of the mean is multiplicative.
_PROBE_MEANS = np.array([0.2, 0.3, 0.06])


def validate_offset_family(family: Family | None) -> None:
    """Raise unless `remove_offset` leaves the deviance of ``family`` unchanged."""
    if family is not None:
        variances = np.broadcast_to(family.variance(_PROBE_MEANS), 3)
        is_power_variance = np.isclose(variances[0] * variances[1], variances[2])
        if family.is_least_squares or (family.link.name == "log" and is_power_variance):
            return
    raise PybootError(
        "An estimator takes no offset, so family must say how to apply it: 'gaussian' adds it to the prediction, and a "
        "Poisson, Gamma or Tweedie family with the log link multiplies the prediction by exp(offset). "
        f"family is {family!r}."
    )


def remove_offset(family: Family, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
    """Return the response and weights of the equivalent model without an offset: for counts, rates and exposures."""
    if family.is_least_squares:
        return y - offset, weights
    exposure = np.exp(offset)
    return y / exposure, weights * exposure**2 / family.variance(exposure)


def apply_offset(family: Family, means: Floats, offset: Floats) -> Floats:
    """Invert `remove_offset` for predicted means."""
    return means + offset if family.is_least_squares else means * np.exp(offset)
