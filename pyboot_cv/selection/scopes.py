"""The terms that a search may drop or add, and the resulting formula.

A term is the set of its variables' names, so ``a:b`` and ``b:a`` are the same term. Marginality keeps a model
hierarchical: ``a`` cannot be dropped while ``a:b`` remains, and ``a:b`` cannot be added before ``a`` and ``b``.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from pyboot_cv.formula.names import NameLookup
from pyboot_cv.formula.syntax import Node
from pyboot_cv.formula.templates import restore_template
from pyboot_cv.formula.terms import Formula, read_formula
from pyboot_cv.formula.updating import format_expanded_formula, update_formula
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.fitting import get_specification
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value, prefix_error_message

type NamedTerm = frozenset[str]
# Terms in the formula's order, mapped to R's labels.
type TermLabels = dict[NamedTerm, str]


def get_term_labels(formula: Formula) -> TermLabels:
    """Return the terms of ``formula`` in order, mapped to R's labels."""
    names = [[formula.variables[i].text for i in sorted(term)] for term in formula.terms]
    return {frozenset(parts): ":".join(parts) for parts in names}


def get_full_formula(specification: Specification) -> Formula:
    """Return R's ``formula(fit)``, with ``.`` expanded."""
    return read_formula(specification.full_formula, None)


def bind_scopes(specification: Specification, env: NameLookup | None, *scopes: object) -> tuple[NameLookup, list[Any]]:
    """Return the names for a search from ``specification``, and ``scopes`` with t-strings and fits as text."""
    sources = list(scopes)
    for index, scope in enumerate(scopes):
        if isinstance(scope, Fit):
            other = get_specification(scope, "scope")
            sources[index] = restore_template(other.full_formula, other.names)
    return specification.bind_templates(env, *sources)


def read_scope(model: Formula, scope: object) -> Formula:
    """Expand the text ``scope``, in which ``.`` stands for the terms of ``model``."""
    if not isinstance(scope, str):
        raise PybootError(f"scope must be a formula, such as '~ . + x', or a fit, but it is {format_value(scope)}.")
    with prefix_error_message("scope"):
        return read_formula(update_formula(model.text, scope, None), None)


def check_terms_subset(smaller: TermLabels, larger: TermLabels, message_template: str) -> None:
    """Raise if ``larger`` lacks terms of ``smaller``. Their labels fill the ``{}`` of ``message_template``."""
    if missing_labels := [label for term, label in smaller.items() if term not in larger]:
        raise PybootError(message_template.format(format_truncated_list(missing_labels)))


def check_upper_scope(model: Formula, upper: Formula) -> None:
    """Raise unless ``upper`` contains every term of ``model``."""
    message_template = "The scope must hold every term of the model, but it lacks {}. Start it with '~ . +'."
    check_terms_subset(get_term_labels(model), get_term_labels(upper), message_template)


def find_droppable_terms(model: TermLabels, lower: Collection[NamedTerm] = ()) -> TermLabels:
    """Return the terms of ``model`` that are neither in ``lower`` nor marginal to another droppable term."""
    unprotected = [term for term in model if term not in lower]
    interactions = [term for term in unprotected if len(term) > 1]
    return {term: model[term] for term in unprotected if not any(term < other for other in interactions)}


def find_addable_terms(model: TermLabels, upper: TermLabels) -> TermLabels:
    """Return the terms of ``upper`` that ``model`` lacks and that marginality allows adding."""
    addable: TermLabels = {}
    # Terms are ordered by degree, so any missing marginal term has already been visited.
    for term, label in upper.items():
        if term not in model and not any(other < term for other in addable):
            addable[term] = label
    return addable


def rewrite_formula(formula: Formula, terms: Iterable[NamedTerm], extra_variables: Iterable[Node]) -> Formula:
    """Return ``formula`` with ``terms``, as R's ``update`` does. ``extra_variables`` supplies any new variables.

    R deparses the terms and parses them again, so the variables are ordered by their appearance in the new text.
    """
    terms = sorted(terms, key=len)
    nodes = {node.text: node for node in [*formula.variables, *extra_variables]}

    def renumber_variables(names: Iterable[str]) -> Formula:
        index_by_name = {name: index for index, name in enumerate(dict.fromkeys(names))}
        indexed_terms = [frozenset(index_by_name[name] for name in term) for term in terms]
        return replace(formula, variables=[nodes[name] for name in index_by_name], terms=indexed_terms, removed=[])

    expanded = renumber_variables(nodes)
    appearances = (expanded.variables[i].text for term in expanded.terms for i in sorted(term))
    return replace(renumber_variables(appearances), text=format_expanded_formula(expanded))
