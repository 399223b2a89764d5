"""Detect expressions that refitting only shifts and rescales, so that folds can share one design matrix.

``I((x - mean(x)) / sd(x))`` is such an expression: with an intercept, its column space is the same for any mean and
standard deviation. ``I((x - mean(x))^2)`` is not.
"""

from pyboot_cv.formula.bases import MultivariatePolynomial, Polynomial, Scaling
from pyboot_cv.formula.evaluation import Evaluator
from pyboot_cv.formula.syntax import Call, Name, Node, OperatorChain, UnaryOperation


def is_affine_in_fitted_state(node: Node, evaluator: Evaluator) -> bool:
    """Return whether refitting ``node`` only recombines its columns and the constant. ``evaluator`` evaluated it."""
    fitted_calls = [call for call in evaluator.stateful_calls if call in node.walk()]
    if not fitted_calls:
        return True
    if fitted_calls == [node]:
        return isinstance(evaluator.state_cache[node], Polynomial | MultivariatePolynomial | Scaling)
    if isinstance(node, OperatorChain) and set(node.operators) <= {"+", "-", "/"}:
        varying_operands = [operand for operand in node.operands if _varies_by_row(operand, evaluator)]
        if len(varying_operands) != 1 or ("/" in node.operators and varying_operands[0] is not node.operands[0]):
            return False
        return is_affine_in_fitted_state(varying_operands[0], evaluator)
    is_identity = isinstance(node, Call) and node.bare_name == "I" and node.function not in evaluator.scope.functions
    if is_identity or (isinstance(node, UnaryOperation) and node.operator != "!"):
        return is_affine_in_fitted_state(node.children[0], evaluator)
    return False


def _varies_by_row(node: Node, evaluator: Evaluator) -> bool:
    """Return False only if ``node`` consists of scalar constants and summaries, whose states are tuples."""
    if isinstance(state := evaluator.state_cache.get(node), tuple):
        return len(state) > 1
    if isinstance(node, Name):
        value = evaluator.evaluate_optional(node)
        return value is not None and value.values.size > 1
    if isinstance(node, Call) or (isinstance(node, OperatorChain) and ":" in node.operators):
        return True
    return any(_varies_by_row(child, evaluator) for child in node.children)
