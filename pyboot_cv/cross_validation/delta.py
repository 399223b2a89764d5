"""R's ``delta``: the raw and the adjusted estimate."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class _DeltaFields(NamedTuple):
    raw: float
    adjusted: float


def _make_operator(operation: Callable[..., np.ndarray], reflected: bool = False) -> Callable[..., Delta]:
    def apply_operation(self: Delta, *other: ArrayLike) -> Delta:
        operands = [np.asarray(value, float) for value in (self, *other)]
        return Delta(*operation(*(reversed(operands) if reflected else operands)).tolist())

    return apply_operation


class Delta(_DeltaFields):
    """R's ``delta[1]`` and ``delta[2]``. It is a tuple, but arithmetic is elementwise, as in R.

    Attributes
    ----------
    raw : float
        The cross-validation estimate of the prediction error.
    adjusted : float
        That estimate, corrected for the bias of fitting to fewer rows.

    Examples
    --------
    >>> Delta(4.0, 9.0) ** 0.5 * 2
    Delta(raw=4.0, adjusted=6.0)
    """

    __slots__ = ()

    __add__ = __radd__ = _make_operator(operator.add)  # type: ignore[assignment]
    __mul__ = __rmul__ = _make_operator(operator.mul)  # type: ignore[assignment]
    __sub__, __rsub__ = (_make_operator(operator.sub), _make_operator(operator.sub, reflected=True))
    __truediv__, __rtruediv__ = (_make_operator(operator.truediv), _make_operator(operator.truediv, reflected=True))
    __pow__, __rpow__ = (_make_operator(operator.pow), _make_operator(operator.pow, reflected=True))
    __floordiv__, __mod__ = _make_operator(operator.floordiv), _make_operator(operator.mod)
    __neg__, __abs__ = _make_operator(operator.neg), _make_operator(operator.abs)

    def __round__(self, digits: int = 0) -> Delta:
        return Delta(round(self.raw, digits), round(self.adjusted, digits))
