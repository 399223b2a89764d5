"""Translate a fit's formula to R code, so that R builds the design itself.

Each variable's syntax tree becomes R text, and the columns and constants that it names are added to an `RProgram`. If
translation raises `UntranslatableError`, the program sends R the values that Python computed for that variable.
"""

from functools import partial
from typing import Any

import numpy as np

from pyboot_cv.formula.design import Design, TransformState, Variable
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.formula.syntax import Call, Literal, Name, Node, OperatorChain, UnaryOperation
from pyboot_cv.formula.terms import Term
from pyboot_cv.models.glm.model import Model
from pyboot_cv.r.program import RProgram
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.rcompat.workspace import UntranslatableError, format_r_number
from pyboot_cv.utils.arrays import Ints
lazy from pyboot_cv.adapters.statsmodels import r_code_generation


def generate_r_program(model: Model) -> RProgram:
    """Return the R program that fits ``model``."""
    return _generate_from_statsmodels(model) if model.frame is None else _generate_from_r_formula(model, model.frame)


def _format_terms(terms: list[Term], codes: list[str], intercept: bool) -> str:
    """Return a formula's right side. Each term is a set of indices into ``codes``, the R code of the variables.

    R orders an interaction's variables by first mention. If that would differ from the order of ``codes``, the formula
    first removes their interaction, as in ``1 - a:b + b + a:b``. That mentions them in order, and removes nothing.
    """
    term_codes = [":".join(codes[i] for i in sorted(term)) for term in terms]
    mentions = list(dict.fromkeys(i for term in terms for i in sorted(term)))
    prefix = "" if mentions == sorted(mentions) else f" - {':'.join(codes)}"
    return " + ".join([f"{int(intercept)}{prefix}", *term_codes])


def _generate_from_r_formula(model: Model, frame: ModelFrame) -> RProgram:
    scope = frame.scope
    program = RProgram(model, scope.n, frame.rows)

    def translate(node: Node) -> str:
        if isinstance(node, Name):
            if node.name not in scope.row_variables:
                return program.add_constant(scope.constants[node.name])
            return program.add_data_column(node.name, scope.row_variables[node.name])
        if isinstance(node, Literal):
            if isinstance(node.value, str):
                return program.add_constant(to_vector(node.value, node.text))
            return node.source_text if node.value is None else format_r_number(node.value)
        if isinstance(node, UnaryOperation):
            operand_code = translate(node.operand)
            return f"({operand_code})" if node.operator == "(" else node.operator + operand_code
        if isinstance(node, OperatorChain):
            pairs = zip(("", *node.operators), node.operands, strict=True)
            return " ".join(f"{operator} {translate(operand)}" for operator, operand in pairs).strip()
        assert isinstance(node, Call)
        if node.function in scope.functions:
            # A user-defined Python function has no R code.
            raise UntranslatableError
        name, arguments = node.bare_name, []
        for keyword, operand in zip(node.keywords, node.arguments, strict=True):
            # The keywords of c and cbind are user-defined text. All others are parameter names.
            is_named = keyword and name not in ("c", "cbind")
            arguments.append(f"{keyword} = {translate(operand)}" if is_named else translate(operand))
        # The Python relevel also accepts text, which pandas reads where R users have factors.
        function = "(function(x, ref) relevel(as.factor(x), ref))" if name == "relevel" else name
        code = f"{function}({', '.join(arguments)})"
        # The breaks of cut are computed once from the full data, as they are in Python, and not in each fold.
        return program.add_precomputed_column(node.text, code) if name == "cut" else code

    def translate_variable(node: Node) -> str:
        # R receives dates as plain numbers, on which its arithmetic could differ.
        columns = (scope.row_variables[name] for name in node.names & scope.row_variables.keys())
        if not isinstance(node, Name) and any(column.seconds_per_unit for column in columns):
            raise UntranslatableError
        return translate(node) if isinstance(node, Name | Call) else f"I({translate(node)})"

    def generate_code(variable: Any) -> str:
        return program.generate_variable_code(variable, partial(translate_variable, variable.node))

    response = generate_code(frame.response)
    if frame.response.value.kind == "text":
        response = f"factor({response})"
    response = program.add_precomputed_column(model.response, response)
    codes = list(map(generate_code, model.design.variables))
    terms = _format_terms(frame.formula.terms, codes, model.design.intercept)
    weights = np.ones(len(model.y)) if frame.weights is None else frame.weights.value.values.ravel()
    program.add_fit_steps(response, terms, weights, model.problem.offset)
    return program


class _DesignMatrixVariable(Variable):
    """The columns of a design except the intercept, for terms that R would encode differently."""

    def __init__(self, design: Design) -> None:
        self._design, self.is_stateful = design, bool(design.stateful_indices)
        super().__init__("The design", self.apply_state(()))

    def fit_state(self, training: Ints) -> TransformState:
        return self._design.fit_state(training)

    def apply_state(self, state: Any) -> Vector:
        first = int(self._design.intercept)
        return Vector(self._design.rebuild_matrix(state)[:, first:], labels=tuple(self._design.column_names[first:]))


def _generate_from_statsmodels(model: Model) -> RProgram:
    """Translate the terms if R would encode them as the fit did, and otherwise send R the design matrix."""
    design, problem = model.design, model.problem
    program = RProgram(model, *r_code_generation.get_evaluated_rows(design))
    if (r_terms := r_code_generation.get_r_terms(design)) is not None:
        translate = partial(r_code_generation.generate_variable_code, workspace=program)
        codes = [program.generate_variable_code(term, partial(translate, term)) for term in design.variables]
        terms = _format_terms(r_terms, codes, design.intercept)
    else:
        columns = [program.generate_fallback_code(_DesignMatrixVariable(design))] if design.terms else []
        terms = " + ".join([str(int(design.intercept)), *columns])
    # R has no mirrored link, such as the log-log, so it fits the base link to the other outcome, with eta negated.
    y, offset = (1 - model.y, -problem.offset) if program.is_mirrored else (model.y, problem.offset)
    weights = problem.weights
    if problem.trials is not None:
        # R multiplies the weights of a two-column response by the trials, which problem.weights already includes.
        y = np.column_stack([y, 1 - y]) * problem.trials[:, None]
        weights = weights / np.where(problem.trials > 0, problem.trials, 1)
    program.add_fit_steps(program.add_fitted_column(model.response, y), terms, weights, offset)
    return program
