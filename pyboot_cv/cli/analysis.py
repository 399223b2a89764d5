"""Fit and cross-validate the models that the command's options specify."""

import argparse
import json
import secrets
from dataclasses import fields
from typing import Any

import pandas as pd

from pyboot_cv import costs
from pyboot_cv.cli.family import parse_family
from pyboot_cv.cli.reading import FileOptions, read_table
from pyboot_cv.cross_validation.comparison import compare
from pyboot_cv.cross_validation.estimates import cv_glm
from pyboot_cv.formula.syntax import parse
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.fitting import glm, glm_nb
from pyboot_cv.rcompat.random_stream import set_seed
from pyboot_cv.utils.errors import PybootError, format_suggestion
from pyboot_cv.utils.strict_json import replace_non_finite

# A generated seed is short enough to type.
_SEED_LIMIT = 10**6


def _fit_model(formula: str, table: pd.DataFrame, options: argparse.Namespace) -> Fit:
    # A formula from the shell has no caller whose variables it could name.
    if options.family.replace(".", "_") == "negative_binomial":
        return glm_nb(formula, table, link=options.link or "log", env={})
    return glm(formula, parse_family(options.family, options.link), table, env={})


def _extract_folds(table: pd.DataFrame, names: set[str], options: argparse.Namespace) -> pd.Series | None:
    """Return the --folds column, and remove it from ``table`` so that a formula's ``.`` excludes it."""
    if options.folds is None:
        return None
    if options.folds not in table:
        suggestion = format_suggestion(options.folds, table.columns)
        raise PybootError(f"There is no column {options.folds!r} for --folds.{suggestion}")
    if options.seed is not None:
        raise PybootError("--seed would do nothing, since --folds fixes the split. Pass only one of them.")
    return table[options.folds] if options.folds in names else table.pop(options.folds)


def _save_plot(result: Any, path: str) -> None:
    figure = result.plot().figure
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise PybootError(f"The plot cannot be saved: {error}") from None


def run_analysis(options: argparse.Namespace) -> str:
    """Return the text that the command prints."""
    names = {name for formula in options.formulas for name in parse(formula, formula=True).names}
    file_options = FileOptions(**{option.name: getattr(options, option.name) for option in fields(FileOptions)})
    table = read_table(options.data, names | {options.folds} if options.folds else names, file_options)
    folds = _extract_folds(table, names, options)
    fits = {formula: _fit_model(formula, table, options) for formula in options.formulas}

    needs_seed = options.seed is None and options.K is not None
    seed = secrets.randbelow(_SEED_LIMIT) if needs_seed else options.seed
    set_seed(seed or 0, options.sample_kind)
    cost = getattr(costs, options.cost)
    result: Any
    if len(fits) == 1:
        ((formula, fit),) = fits.items()
        result = cv_glm(table, fit, options.K, cost, folds=folds)
        report = {"formula": formula, **result.delta._asdict(), "se": result.se, "event": result.event}
    else:
        result = compare(table, fits, options.K, cost, folds=folds)
        models = result.table.rename_axis("formula").reset_index().to_dict("records")
        report = {"models": models, "best": result.best, "best_1se": result.best_1se}
    if options.plot:
        _save_plot(result, options.plot)
    if options.json:
        return json.dumps(replace_non_finite(report | {"K": result.K, "cost": options.cost, "seed": seed}), indent=2)
    return f"{result}\nSeed: {seed}" if needs_seed else str(result)
