"""The built-in methods by caret's names."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyboot_cv.families import as_family
from pyboot_cv.tuning.train.methods.base import TrainMethod
from pyboot_cv.tuning.train.methods.components import PcrMethod, PlsMethod
from pyboot_cv.tuning.train.methods.discriminant import DiscriminantMethod
from pyboot_cv.tuning.train.methods.elastic_net import GlmnetMethod
from pyboot_cv.tuning.train.methods.linear import GlmMethod, LmMethod
from pyboot_cv.tuning.train.methods.neighbors import KnnMethod
from pyboot_cv.tuning.train.methods.subsets import SEARCHES, SubsetMethod
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_value

_METHOD_FACTORIES: dict[str, Callable[..., TrainMethod]] = {
    "lm": LmMethod,
    "glm": GlmMethod,
    "knn": KnnMethod,
    "glmnet": GlmnetMethod,
    "pcr": PcrMethod,
    "pls": PlsMethod,
    **{name: partial(SubsetMethod, name) for name in SEARCHES},
    **{name: partial(DiscriminantMethod, name) for name in ("lda", "qda")},
}
_METHODS_WITH_FAMILY = ("glm", "glmnet")
_FUNCTION_EXAMPLE = """\
    def fit_forest(rows, max_features):
        return RandomForestRegressor(max_features=max_features).fit(rows.drop(columns="y"), rows["y"])

    train("y ~ .", data, fit_forest, tune_grid={"max_features": [2, 4]})"""


def resolve_method(method: Any, family: Any) -> TrainMethod | Callable[..., Any]:
    """Return the built-in method of that name, or ``method`` itself if it is a function."""
    is_function = callable(method) and not isinstance(method, type)
    if not is_function and not (isinstance(method, str) and method in _METHOD_FACTORIES):
        hint = format_suggestion(method, _METHOD_FACTORIES) if isinstance(method, str) else ""
        raise PybootError(
            f"method must be one of {', '.join(_METHOD_FACTORIES)}, "
            f"but it is {format_value(method)}.{hint} For any other "
            f"model, pass a function of the training rows and the grid's parameters:\n\n{_FUNCTION_EXAMPLE}"
        )
    if family is None:
        return method if is_function else _METHOD_FACTORIES[method]()
    if method not in _METHODS_WITH_FAMILY:
        raise PybootError(f"family applies to the methods 'glm' and 'glmnet', but method is {format_value(method)}.")
    return _METHOD_FACTORIES[method](as_family(family))
