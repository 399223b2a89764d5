"""Converters from a response and predictions to a cost's inputs. Each raises if the cost is undefined for them."""

from collections.abc import Callable
from copy import replace

import numpy as np

from pyboot_cv import families
from pyboot_cv.costs.predictions import CostInputs, Predictions, Response
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list

# The first argument is the cost's name, for messages.
InputConverter = Callable[[str, Response, Predictions], CostInputs]


def format_cost_reference(name: str) -> str:
    """Return the name to show in a suggested call. A lambda has no valid name."""
    return name if name.isidentifier() else "function"


def _combine_weights(response: Response, predictions: Predictions) -> Floats:
    return response.weights if predictions.weights is None else response.weights * predictions.weights


def _make_response_type_error(name: str, requirement: str, response: Response, fix: str) -> PybootError:
    values = np.unique(response.y).tolist() if response.y is not None else list(response.classes)
    return PybootError(
        f"{name} needs {requirement}, but {response.name} holds {format_truncated_list(map(repr, values), 4)}. {fix}"
    )


def convert_to_numbers(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to numbers. Two classes are coded as 0 and 1, and a predicted label as a probability of 0 or 1."""
    if response.y is None:
        fix = "Use costs.misclassification, or for a user-defined function Cost(function, labels=True)."
        raise _make_response_type_error(name, "numbers or two classes", response, fix)
    yhat = predictions.means
    if yhat is None:
        assert predictions.labels is not None
        is_binary = len(response.classes) == 2
        yhat = (predictions.labels == response.classes[1] if is_binary else predictions.labels).astype(float)
    return CostInputs(response.y, yhat, _combine_weights(response, predictions))


def convert_to_means(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to numbers, but raise for a classifier that has decision scores instead of probabilities."""
    if predictions.scores is not None:
        raise PybootError(
            f"{name} needs the event's probability, and this classifier has no predict_proba. Score its labels with "
            "costs.misclassification or labels=True, or use costs.auc, which ranks by its decision function."
        )
    return convert_to_numbers(name, response, predictions)


def convert_to_probabilities(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to numbers in [0, 1]. With over two classes, y is 1 and yhat is the observed class's probability."""
    if len(response.classes) > 2:
        if predictions.probabilities is None or response.codes is None:
            raise PybootError(
                f"{name} needs the probability of each class, but the model predicts only labels. Use a classifier "
                "that has predict_proba, or costs.misclassification."
            )
        observed = predictions.probabilities[np.arange(len(response.codes)), response.codes]
        return CostInputs(np.ones(len(observed)), observed, _combine_weights(response, predictions))
    inputs = convert_to_means(name, response, predictions)
    if not all(_are_proportions(values) for values in (inputs.y, inputs.yhat)):
        raise PybootError(f"{name} needs outcomes and predictions between 0 and 1. Use a binomial model, or mse.")
    return inputs


def _are_proportions(values: Floats) -> bool:
    return not (values.min() < 0 or values.max() > 1)


def convert_to_labels(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to class labels. A probability above 0.5 predicts the event."""
    if response.labels is None:
        raise _make_response_type_error(
            name, "class labels", response, f"Drop labels=True, or write factor({response.name})."
        )
    predicted = predictions.labels
    if predicted is None:
        assert predictions.means is not None
        predicted = response.decode_labels((predictions.means > 0.5).astype(np.intp))
    return CostInputs(response.labels, predicted, _combine_weights(response, predictions), are_labels=True)


def convert_to_native(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to labels or to numbers, whichever the model predicts."""
    if predictions.labels is not None and predictions.means is not None:
        reference = format_cost_reference(name)
        raise PybootError(
            f"This classifier gives both labels and probabilities, and the cost {name} does not say which it needs. "
            f"Pass Cost({reference}) for the event's probability, or Cost({reference}, labels=True) for labels."
        )
    return (convert_to_numbers if predictions.labels is None else convert_to_labels)(name, response, predictions)


def convert_to_classes(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to labels if the model predicts them, and otherwise to numbers within 0.5 of a class's code."""
    if predictions.labels is not None:
        return convert_to_labels(name, response, predictions)
    inputs = convert_to_numbers(name, response, predictions)
    y, yhat = inputs.y, inputs.yhat
    is_binomial = response.trials is not None or (predictions.family is not None and predictions.family.is_binary)
    if response.classes or (is_binomial and _are_proportions(y)):
        return inputs
    if not (y % 1).any() and (np.ptp(y) == 1 or not (yhat % 1).any()):
        return inputs
    raise _make_response_type_error(name, "classes", response, "For a quantity, use costs.mse or costs.mae.")


def convert_to_ranks(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to two classes coded as 0 and 1, and scores that increase with the event's probability."""
    y = response.y
    if y is None or ((y != y.min()) & (y != y.max())).any():
        raise _make_response_type_error(name, "two classes", response, "Use another cost, or use one row per trial.")
    inputs = convert_to_numbers(name, response, predictions)
    scores = inputs.yhat if predictions.scores is None else predictions.scores
    return replace(inputs, y=(y > y.min()).astype(float), yhat=scores)


def convert_to_distributions(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to means, with the family and the parameters that define each row's distribution."""
    family = predictions.family or (families.binomial() if len(response.classes) == 2 else None)
    if family is None:
        raise PybootError(
            f"{name} needs a family, and this model has none, or not the same in every fold. Name one in a cost of "
            f"your own: Cost(lambda y, yhat, w: costs.{name}(y, yhat, w, family='poisson'), weighted=True), "
            "or without w if there are no weights."
        )
    inputs = convert_to_numbers(name, response, predictions)
    return replace(
        inputs, family=family, theta=predictions.theta, dispersion=predictions.dispersion, trials=response.trials
    )


def convert_to_densities(name: str, response: Response, predictions: Predictions) -> CostInputs:
    """Convert to distributions, and raise unless they have a density."""
    inputs = convert_to_distributions(name, response, predictions)
    if not inputs.distribution.has_density:
        raise PybootError(f"{name} needs a density, and {inputs.family!r} has none. Use costs.deviance.")
    if inputs.distribution.density_has_dispersion and inputs.dispersion is None:
        raise PybootError(f"{name} needs the dispersion of {inputs.family!r}. Pass dispersion=.")
    return inputs
