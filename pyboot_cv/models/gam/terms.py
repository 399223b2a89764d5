"""From the ``s()`` and ``lo()`` calls of a formula to smooth terms.

Each call contributes parametric columns to the model matrix: ``s(age, 5)`` the column ``age``, and
``lo(x, degree = 2)`` the columns ``x`` and ``x^2``. The model frame is built from a formula with ``cbind`` of those
columns in place of each call, and its variables then get the calls' text as names.
"""

import itertools
from collections.abc import Collection
from copy import replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from pyboot_cv.formula.design import Design
from pyboot_cv.formula.evaluation import Evaluator
from pyboot_cv.formula.scope import bind_names
from pyboot_cv.formula.syntax import Call, Node, quote_name
from pyboot_cv.formula.terms import read_formula, split_formula
from pyboot_cv.models.gam.smoothers import LocalTerm, SmoothTerm, SplineTerm
from pyboot_cv.models.glm.model import Model, build_model
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.models.loess.smoother import validate_span
from pyboot_cv.utils.data_frames import ColumnLookup
from pyboot_cv.utils.errors import PybootError, prefix_error_message
from pyboot_cv.utils.validation import validate_finite_number, validate_size

NOT_MGCV = "This is the gam package's model, not mgcv's, where s(x) is another smoother with estimated smoothness."
_MGCV_FUNCTIONS = {"te", "ti", "t2"}
_MGCV_ARGUMENTS = {"k", "fx", "bs", "m", "by", "xt", "id", "sp", "pc"}
_DEFAULTS: dict[str, dict[str, float]] = {"s": {"df": 4, "spar": 1}, "lo": {"span": 0.5, "degree": 1}}


class SmoothCall(NamedTuple):
    """A call of ``s`` or ``lo``, with its predictor expressions and validated settings."""

    node: Call
    predictors: list[Node]
    settings: dict[str, Any]

    @property
    def replacement(self) -> str:
        """The R expression for the parametric columns, with R's column names."""
        texts = [predictor.text for predictor in self.predictors]
        # The keywords of cbind name the columns. R names those of a polynomial by their exponents.
        if self.settings.get("degree", 1) == 1:
            names = [text.replace("`", "") for text in texts]
        else:
            indices = range(len(texts))
            monomials = [*zip(indices), *zip(indices, indices, strict=True), *itertools.combinations(indices, 2)]
            names = ["".join(str(monomial.count(index)) for index in indices) for monomial in monomials]
            texts = [" * ".join(f"({texts[index]})" for index in monomial) for monomial in monomials]
        return f"cbind({', '.join(f'{quote_name(name)} = {text}' for name, text in zip(names, texts, strict=True))})"

    def build_term(self, columns: slice) -> SmoothTerm:
        """Build the term whose parametric part is in these ``columns`` of the model matrix."""
        if self.node.function == "s":
            return SplineTerm(self.node.text, columns, **self.settings)
        return LocalTerm(self.node.text, columns, len(self.predictors), **self.settings)


def build_parametric_model(specification: Specification) -> tuple[Model, list[SmoothTerm]]:
    """Return the model of the parametric columns, and the smooth terms in R's order of fitting: ``s``, then ``lo``."""
    formula = read_formula(specification.formula, specification.columns)
    calls = {}
    for index, node in enumerate(formula.variables):
        if isinstance(node, Call) and node.function in _MGCV_FUNCTIONS:
            raise node.span.make_error(
                f"{node.function}() belongs to mgcv, which is not ported. Use lo(x, z). {NOT_MGCV}"
            )
        if _is_smooth(node):
            if any(index in term and len(term) > 1 for term in formula.terms):
                raise node.span.make_error(
                    "A smooth term cannot be part of an interaction. For a surface, use lo(x, z)."
                )
            calls[index] = _parse_call(node, specification)
    replacements = {call.node.text: call.replacement for call in calls.values()}
    if len(set(replacements.values())) < len(replacements):
        raise PybootError(f"Two of the terms {', '.join(replacements)} smooth the same predictors. Remove one.")
    if calls and not formula.intercept:
        raise PybootError("A model with smooth terms needs an intercept, since they are centred. Remove the - 1 or 0.")

    # Terms that the formula removes again, as in . - s(x), are replaced too.
    text = specification.formula
    variable_texts = {node.text for node in [*formula.variables, *formula.removed]}
    nodes = [node for node in split_formula(text)[1].walk() if _is_smooth(node) and node.text in variable_texts]
    for node in sorted(nodes, key=lambda node: node.span.start, reverse=True):
        replacement = replacements.get(node.text) or _parse_call(node, specification).replacement
        text = text[: node.span.start] + replacement + text[node.span.end :]
    try:
        model = build_model(replace(specification, formula=text))
    except PybootError as error:
        message = str(error)
        for label, replacement in replacements.items():
            message = message.replace(f"{replacement} is", f"{label} is")
        raise PybootError(message) from error.__cause__

    variables = list(model.design.variables)
    for index, call in calls.items():
        variables[index] = replace(variables[index], name=call.node.text)  # type: ignore[arg-type]
    design = Design(model.design.n, variables, model.design.terms, model.design.intercept)
    columns = dict(zip(design.term_labels, design.term_slices, strict=True))
    terms = [call.build_term(columns[call.node.text]) for call in calls.values()]
    terms.sort(key=lambda term: isinstance(term, LocalTerm))
    assert model.specification is not None
    original = replace(model.specification, formula=specification.formula)
    return replace(model, design=design, formula=formula.text, specification=original), terms


def _is_smooth(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in _DEFAULTS


@np.errstate(all="ignore")
def _parse_call(node: Call, specification: Specification) -> SmoothCall:
    """Match the arguments as R does, and evaluate the settings."""
    defaults = _DEFAULTS[node.function]
    parameters = ["x", *defaults] if node.function == "s" else list(defaults)
    arguments = list(zip(node.keywords, node.arguments, strict=True))
    named = {key: argument for key, argument in arguments if key}
    predictors = [argument for key, argument in arguments if not key]
    if unknown := [key for key in named if key not in parameters]:
        reason = f" It is an argument of mgcv. {NOT_MGCV}" if unknown[0] in _MGCV_ARGUMENTS else ""
        raise node.span.make_error(f"{node.function}() takes {', '.join(parameters)}, but got {unknown[0]!r}.{reason}")
    if node.function == "s":
        named |= {key: predictors.pop(0) for key in parameters if key not in named and predictors}
        if predictors or "x" not in named:
            raise node.span.make_error("s() takes one predictor, then df and spar, as in s(x, df = 4).")
        predictors = [named.pop("x")]
    elif len(predictors) not in (1, 2):
        raise node.span.make_error(
            f"lo() takes one or two predictors, but got {len(predictors)}. Name span and degree."
        )

    columns = None if specification.data is None else ColumnLookup(specification.data)
    evaluator = Evaluator(bind_names([*predictors, *named.values()], columns, specification.names), {})
    for predictor in predictors:
        value = evaluator.evaluate(predictor)
        if value.kind not in ("numeric", "ordered") or value.values.size != len(value) or len(value) == 1:
            raise predictor.span.make_error(
                f"A predictor of {node.function}() must be one numeric column. Write a factor as a separate term, "
                "and name the arguments span and degree of lo()."
            )
    settings: dict[str, Any] = dict(defaults)
    for key, argument in named.items():
        numbers = evaluator.evaluate(argument).as_numbers(key)
        if numbers.size != 1:
            raise argument.span.make_error(
                f"{key} must be one number. For several predictors, use lo(x, z). {NOT_MGCV}"
            )
        settings[key] = numbers.item()
    with prefix_error_message(node.text):
        return SmoothCall(node, predictors, _validate_settings(settings, named))


def _validate_settings(settings: dict[str, Any], passed_names: Collection[str]) -> dict[str, Any]:
    if "span" in settings:
        return {"span": validate_span(settings["span"]), "degree": validate_size("degree", settings["degree"], 1, 2)}
    spar = validate_finite_number("spar", settings["spar"], "between 0 and 2", lambda spar: 0 <= spar <= 2)
    if "spar" in passed_names and "df" not in passed_names:
        return {"df": 0, "spar": spar}
    return {"df": validate_finite_number("df", settings["df"], "1 or more", lambda df: df >= 1), "spar": spar}
