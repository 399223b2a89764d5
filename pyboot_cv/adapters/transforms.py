"""R's ``poly``, ``ns``, ``bs`` and ``cut``, for direct calls and for patsy and formulaic formulas."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.bases import Spline, fit_bs, fit_cut, fit_ns, fit_poly
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.validation import validate_call


class SplineBasis(np.ndarray):
    """An array with one spline in each column, and R's attributes. Arithmetic on it returns a plain array.

    Attributes
    ----------
    knots : ndarray
        The interior knots, R's ``attr(basis, "knots")``.
    Boundary_knots : ndarray of shape (2,)
        The boundary knots.
    degree : int
        The degree of the polynomial pieces.
    intercept : bool
        Whether the basis spans the constant.

    Examples
    --------
    >>> bs(range(9), df=4).knots.tolist()
    [4.0]
    """

    knots: Floats
    Boundary_knots: Floats
    degree: int
    intercept: bool

    def __array_finalize__(self, source: Any) -> None:
        vars(self).update(getattr(source, "__dict__", {}))

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(result)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_spline_basis, (np.asarray(self), vars(self))


def _make_spline_basis(columns: Floats, attributes: dict[str, Any]) -> SplineBasis:
    basis = columns.view(SplineBasis)
    vars(basis).update(attributes)
    return basis


def _convert_to_floats(x: Any) -> Floats:
    return to_vector(x, "x").as_numbers("x")


def _convert_result(vector: Vector) -> Any:
    if vector.has_levels:
        return pd.Categorical.from_codes(vector.codes, vector.labels, vector.kind == "ordered")
    return vector.values


class StatefulTransform:
    """A patsy stateful transform that calls ``fit_basis`` on the training rows, and applies the result to any rows."""

    def __init__(self, fit_basis: Callable[..., Callable[[Floats], Vector]]) -> None:
        self.fit_basis = fit_basis
        self._chunks: list[Floats] = []

    def memorize_chunk(self, x: Any, *arguments: Any, **keywords: Any) -> None:
        """Store a chunk of the training values, and the transform's arguments."""
        self._chunks.append(_convert_to_floats(x))
        self._settings = arguments, keywords

    def memorize_finish(self) -> None:
        """Fit the basis to the stored chunks."""
        arguments, keywords = self._settings
        self.basis = self.fit_basis(np.concatenate(self._chunks), *arguments, **keywords)
        self._chunks.clear()

    def transform(self, x: Any, *arguments: Any, **keywords: Any) -> Any:
        """Evaluate the fitted basis at ``x``."""
        result = _convert_result(self.basis(_convert_to_floats(x)))
        if not isinstance(result, pd.Categorical):
            return result
        # patsy reads a missing category only from a Series.
        return pd.Series(result, x.index if isinstance(x, pd.Series) else None)


def _register_stateful_transform[**P, R](fit_basis: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a stateful transform for both patsy and formulaic, without importing either."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        # formulaic passes these four keywords. ``_state`` is a dict that it keeps with the model's specification.
        @wraps(function)
        def apply_transform(
            *arguments: Any,
            _state: dict[str, Any] | None = None,
            _metadata: Any = None,
            _spec: Any = None,
            _context: Any = None,
            **keywords: Any,
        ) -> Any:
            if _state is None:
                return function(*arguments, **keywords)
            if "transform" not in _state:
                transform = StatefulTransform(fit_basis)
                transform.memorize_chunk(*arguments, **keywords)
                transform.memorize_finish()
                _state["transform"] = transform
            return _state["transform"].transform(*arguments, **keywords)

        vars(apply_transform).update(
            __patsy_stateful_transform__=partial(StatefulTransform, fit_basis),
            __is_stateful_transform__=True,
            # formulaic finds the variables among a call's arguments itself. This lists additional ones.
            get_required_variables=lambda *arguments, **keywords: (),
        )
        return cast(Callable[P, R], apply_transform)

    return decorate


def _fit_and_transform(fit_basis: Callable[..., Callable[[Floats], Vector]], x: Any, *settings: Any) -> Any:
    values = _convert_to_floats(x)
    return _convert_result(fit_basis(values, *settings)(values))


def _build_spline_basis(fit_basis: Callable[..., Spline], x: Any, *settings: Any) -> SplineBasis:
    values = _convert_to_floats(x)
    spline = fit_basis(values, *settings)
    knots = {"knots": np.array(spline.interior_knots), "Boundary_knots": np.array(spline.boundary_knots)}
    return _make_spline_basis(spline(values).values, knots | {"degree": spline.degree, "intercept": spline.intercept})


@_register_stateful_transform(fit_poly)
@validate_call(not_ported="coefs simple")
def poly(x: ArrayLike, degree: int = 1, raw: bool = False) -> Floats:
    """Compute R's orthogonal polynomials of degree 1 to ``degree``.

    Parameters
    ----------
    x : array_like of shape (n,)
        The values at which to evaluate the basis.
    degree : int, default 1
        The highest degree.
    raw : bool, default False
        Whether to return the plain powers of ``x``.

    Returns
    -------
    ndarray of shape (n, degree)
        One column for each degree.

    Examples
    --------
    >>> poly([1, 2, 4], 2).round(4).tolist()
    [[-0.6172, 0.5345], [-0.1543, -0.8018], [0.7715, 0.2673]]
    """
    return _fit_and_transform(fit_poly, x, degree, raw)


@_register_stateful_transform(fit_bs)
@validate_call(not_ported="warn_outside")
def bs(
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: ArrayLike | None = None,
) -> SplineBasis:
    """Compute R's B-spline basis.

    Parameters
    ----------
    x : array_like of shape (n,)
        The values at which to evaluate the basis.
    df : int, optional
        The number of columns. The interior knots are then quantiles of ``x``.
    knots : array_like, optional
        The interior knots, instead of ``df``.
    degree : int, default 3
        The degree of the polynomial pieces.
    intercept : bool, default False
        Whether the basis spans the constant.
    Boundary_knots : array_like of shape (2,), optional
        The boundary knots. The default is the range of ``x``.

    Returns
    -------
    SplineBasis of shape (n, df)
        An array with the attributes ``knots`` and ``Boundary_knots``. Pass them to evaluate the basis at other values.

    Examples
    --------
    >>> bs([0, 1, 2], degree=2).tolist()
    [[0.0, 0.0], [0.5, 0.25], [0.0, 1.0]]
    """
    return _build_spline_basis(fit_bs, x, df, knots, degree, intercept, Boundary_knots)


@_register_stateful_transform(fit_ns)
@validate_call()
def ns(
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    intercept: bool = False,
    Boundary_knots: ArrayLike | None = None,
) -> SplineBasis:
    """Compute R's natural cubic spline basis.

    Parameters
    ----------
    x : array_like of shape (n,)
        The values at which to evaluate the basis.
    df : int, optional
        The number of columns. The interior knots are then quantiles of ``x``.
    knots : array_like, optional
        The interior knots, instead of ``df``.
    intercept : bool, default False
        Whether the basis spans the constant.
    Boundary_knots : array_like of shape (2,), optional
        The boundary knots. The default is the range of ``x``.

    Returns
    -------
    SplineBasis of shape (n, df)
        An array with the attributes ``knots`` and ``Boundary_knots``. Pass them to evaluate the basis at other values.

    Examples
    --------
    >>> basis = ns(range(10), df=3)
    >>> basis.shape, basis.knots.tolist(), basis.Boundary_knots.tolist()
    ((10, 3), [3.0, 6.0], [0.0, 9.0])
    """
    return _build_spline_basis(fit_ns, x, df, knots, intercept, Boundary_knots)


@_register_stateful_transform(fit_cut)
@validate_call()
def cut(
    x: ArrayLike,
    breaks: ArrayLike,
    labels: ArrayLike | None = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> pd.Categorical | Ints | Floats:
    """Assign each value of ``x`` to an interval, as R's ``cut`` does.

    Parameters
    ----------
    x : array_like of shape (n,)
        The values to bin.
    breaks : int or array_like
        The number of intervals of equal width, or the cut points.
    labels : array_like or False, optional
        The labels of the intervals. With False, return their numbers from 1.
    include_lowest : bool, default False
        Whether the outermost open end is closed.
    right : bool, default True
        Whether the intervals are closed on the right, rather than on the left.
    dig_lab : int, default 3
        The number of significant digits in the default labels.
    ordered_result : bool, default False
        Whether the categorical is ordered.

    Returns
    -------
    pandas.Categorical or ndarray of shape (n,)
        The interval of each value, which is missing outside ``breaks``.

    Examples
    --------
    >>> list(cut([1, 5, 9], 2))
    ['(0.992,5]', '(0.992,5]', '(5,9.01]']
    """
    result = _fit_and_transform(fit_cut, x, breaks, labels, include_lowest, right, dig_lab, ordered_result)
    return result.astype(int) if labels is False and not np.isnan(result).any() else result
