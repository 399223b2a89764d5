"""Export a cross-validation as CSV files and an R script that reproduces it."""

import os
from pathlib import Path

import pandas as pd

from pyboot_cv import costs
from pyboot_cv.adapters.model_extraction import AnyFit
from pyboot_cv.costs.cost import CostFunction, as_cost
from pyboot_cv.cross_validation.estimates import cv_glm
from pyboot_cv.cross_validation.splitting import GivenFolds
from pyboot_cv.r import session
from pyboot_cv.r.code_generation import generate_r_program
from pyboot_cv.r.execution import bind_for_r, get_partition
from pyboot_cv.r.program import RProgram
from pyboot_cv.r.report import RTOL
from pyboot_cv.r.scoring import RCost
from pyboot_cv.rcompat.random_stream import Seed
from pyboot_cv.rcompat.workspace import format_r_number
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_call

_SCRIPT_TEMPLATE = """\
# Repeats a cross-validation made by pyboot_cv and checks its two values. Run it with Rscript.
# The columns have neutral names. pyboot_labels.csv says what each one is.
script <- gsub("~+~", " ", sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
read <- function(file) read.csv(file.path(c(dirname(script), ".")[1], file), encoding = "UTF-8")
texts <- read("pyboot_labels.csv")
labels <- split(substring(texts$text, 2), texts$name)
fitted_rows <- read("pyboot_folds.csv")
rows <- fitted_rows$row
counts <- fitted_rows$count
data <- read("pyboot_data.csv")

# Text sorts as in English, since its order decides reference levels and events.
if (capabilities("ICU")) icuSetCollate(locale = "en_US")
{steps}

cost <- {cost}
{definitions}
delta <- cross_validate(data, fit, cost, fitted_rows$fold)$delta
python <- c({raw}, {adjusted})
print(rbind(R = delta, python), digits = 12)
stopifnot(abs(delta - python) <= {rtol} * abs(delta))
cat("R agrees.\\n")
"""


@validate_call(aliases={"glmfit": "fit"})
def export(
    folder: str | os.PathLike[str],
    data: Table,
    fit: AnyFit,
    K: float | None = None,
    cost: CostFunction = costs.mse,
    *,
    folds: GivenFolds | None = None,
    seed: Seed = None,
) -> Path:
    """Cross-validate, and write the data, the folds and an R script that checks the result with ``boot::cv.glm``.

    Parameters
    ----------
    folder : str or path-like
        The output directory. The file names start with ``pyboot_``, and existing files are overwritten.
    data : DataFrame
        The data that ``fit`` was fitted to.
    fit : Fit or statsmodels results
        A fit from `glm`, `lm`, `glm_nb` or statsmodels.
    K : int, optional
        The number of folds. The default is leave-one-out.
    cost : Cost or callable, default ``costs.mse``
        One of the built-in costs.
    folds : array_like, optional
        The fold label of each row, instead of ``K``.
    seed : int, optional
        The seed for the folds, as in R's ``set.seed``.

    Returns
    -------
    pathlib.Path
        The path of the script.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> with TemporaryDirectory() as directory:
    ...     export(directory, auto, lm("mpg ~ horsepower", auto), K=7, seed=1).name
    'pyboot_check.R'
    """
    task, resolved_cost = bind_for_r(fit, data), as_cost(cost)
    program = generate_r_program(task.model)
    if resolved_cost.r_code is None:
        name = resolved_cost.name
        raise PybootError(f"An R script cannot call the cost {name}. Use one of pyboot_cv.costs, or r.verify.")
    if program.python_transforms:
        name = program.python_transforms[0].name
        raise PybootError(f"An R script cannot refit {name} in each fold. Use ns or bs, or r.verify.")
    result = cv_glm(data, fit, K, cost, folds=folds, seed=seed)
    partition = get_partition(result)
    r_cost = RCost(resolved_cost, task, partition.is_leave_one_out)

    fitted_rows = pd.DataFrame({"row": program.fitted_indices + 1, "fold": partition.fold_of_row + 1})
    if r_cost.row_weights is not None:
        fitted_rows["count"] = r_cost.row_weights
    tables = {
        "labels": _build_label_table(program),
        "folds": fitted_rows,
        "data": pd.DataFrame({name: column.values for name, column in program.columns.items()}),
    }
    code = _SCRIPT_TEMPLATE.format(
        definitions=session.load_r_definitions("cross_validate"),
        steps="\n".join([*_generate_conversion_steps(program), program.code]),
        cost=r_cost.code,
        raw=format_r_number(result.delta.raw),
        adjusted=format_r_number(result.delta.adjusted),
        rtol=format_r_number(RTOL),
    )
    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            table.to_csv(path / f"pyboot_{name}.csv", index=False, na_rep="NA")
        (path / "pyboot_check.R").write_text(code, encoding="utf-8")
    except OSError as error:
        raise PybootError(f"Cannot write to {path}: {error.strerror}. Set folder to a writable directory.") from None
    return path / "pyboot_check.R"


def _build_label_table(program: RProgram) -> pd.DataFrame:
    """Return the program's strings: column descriptions, text constants and factor levels."""
    texts = {f"about {name}": (origin,) for name, origin in program.origins.items()} | program.labels
    texts |= {name: column.labels for name, column in program.columns.items() if column.has_levels}
    # The leading apostrophe prevents R and spreadsheets from interpreting a label.
    return pd.DataFrame([(name, f"'{text}") for name in texts for text in texts[name]], columns=["name", "text"])


def _generate_conversion_steps(program: RProgram) -> list[str]:
    """Return the R statements that convert the CSV file's numbers to logicals, text and factors."""
    steps = []
    for name, column in program.columns.items():
        if column.kind == "logical":
            steps.append(f"data${name} <- data${name} == 1")
        elif column.has_levels:
            text = f"labels${name}[data${name} + 1]"
            value = text if column.kind == "text" else f"{column.kind}({text}, labels${name})"
            steps.append(f"data${name} <- {value}")
    return steps
