"""An R program that fits a model: code that contains no user-supplied text, and the data that it runs on."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pyboot_cv.formula.design import Variable
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.problem import IrlsControl
from pyboot_cv.rcompat.printing import EXACT_DIGITS
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.rcompat.workspace import RWorkspace, UntranslatableError, format_r_number
from pyboot_cv.utils.arrays import Floats, Ints


class RProgram(RWorkspace):
    """A program that evaluates the formula on all ``n`` rows and fits those at ``fitted_indices``, as Python did."""

    def __init__(self, model: Model, n: int, fitted_indices: Ints | None) -> None:
        super().__init__(n, np.arange(n) if fitted_indices is None else fitted_indices)
        self.model = model
        self.steps = ["bs <- splines::bs", "ns <- splines::ns"]
        self.notes: list[str] = []
        self.python_transforms: list[Variable] = []
        self._contrasts: list[str] = []

    @property
    def code(self) -> str:
        """The R source."""
        return "\n".join(self.steps)

    @property
    def rows(self) -> Ints | None:
        """The R variable ``rows``: the 1-based indices of the fitted rows, or None if all are fitted in order."""
        return None if np.array_equal(self.fitted_indices, np.arange(self.n)) else self.fitted_indices + 1

    @property
    def packages(self) -> list[str]:
        """The R packages that the fit uses."""
        problem = self.model.problem
        return ["MASS" if problem.free_theta else problem.family.r_package]

    @property
    def is_mirrored(self) -> bool:
        """Whether R must fit the other outcome, as statsmodels did."""
        return self.model.problem.family.link.is_mirrored

    def add_precomputed_column(self, origin: str, code: str) -> str:
        """Add a column that R computes from the full data, so that it is fixed across folds. Return its name."""
        if code in self.columns:
            return code
        name = self.allocate_name(origin)
        self.steps.append(f"data${name} <- with(data, {code})")
        return name

    def generate_variable_code(self, variable: Variable, translate: Callable[[], str]) -> str:
        """Return the R code of ``variable`` from ``translate``, or else code that reads its Python value."""
        if (contrasts := variable.value.contrasts) is not None:
            # R's contrasts argument identifies a factor by name, so the factor must be a column.
            name = self.add_fitted_column(variable.name, variable.value)
            matrix = f"matrix({self.add_constant(Vector(contrasts.values.ravel('F')))}, {len(contrasts)})"
            self._contrasts.append(f"{name} = {matrix}")
            return name
        try:
            return translate()
        except UntranslatableError:
            return self.generate_fallback_code(variable)

    def generate_fallback_code(self, variable: Variable) -> str:
        """Return code that reads the columns of ``variable``, or calls Python for them if it is stateful."""
        self.notes.append(f"{variable.name} has no R translation, so R received its columns.")
        if not variable.is_stateful or variable.value.kind != "numeric":
            return self.add_fitted_column(variable.name, variable.value)
        self.python_transforms.append(variable)
        return f"from_python({len(self.python_transforms) - 1}, {self._row_numbers})"

    @cached_property
    def _row_numbers(self) -> str:
        return self.add_fitted_column("row numbers", np.arange(float(len(self.fitted_indices))))

    def refit_transform(self, transform_index: Floats, rows: Floats, training: Floats) -> Floats:
        """Fit a Python transform to the ``training`` rows, and return its columns at ``rows``. R calls this."""
        variable = self.python_transforms[int(transform_index[0])]
        is_full_fit = np.array_equal(training, self.columns[self._row_numbers].values, equal_nan=True)
        value = variable.value if is_full_fit else variable.apply_state(variable.fit_state(training.astype(np.intp)))
        return value.values[np.fmax(rows, 0).astype(np.intp)].ravel("F")

    def add_fit_steps(self, response: str, terms: str, weights: Floats, offset: Floats) -> None:
        """Add the steps that assign the model to ``fit`` and its rows to ``data``."""
        problem = self.model.problem
        arguments = [f"{response} ~ {terms}", "data = data"]
        if problem.free_theta:
            arguments.append(f"link = {problem.family.link.format_r_argument(EXACT_DIGITS)}")
        else:
            arguments.append(f"family = {problem.family.r_code}")
        if problem.control != IrlsControl():
            # An lm becomes a glm, which cv.glm needs, with the epsilon that gives lm's rule for rank.
            arguments.append(f"maxit = {problem.control.maxit}, epsilon = {format_r_number(problem.control.epsilon)}")
        if problem.start is not None:
            arguments.append(f"start = {self.add_constant(Vector(problem.start))}")
        if self._contrasts:
            arguments.append(f"contrasts = list({', '.join(self._contrasts)})")
        if (weights != 1).any():
            arguments.append(f"weights = {self.add_fitted_column('the weights', weights)}")
        if offset.any():
            arguments.append(f"offset = {self.add_fitted_column('the offset', offset)}")
        if self.rows is not None:
            arguments.append("subset = rows")
        self.steps.append(f"fit <- {'MASS::glm.nb' if problem.free_theta else 'glm'}({', '.join(arguments)})")
        if self.rows is not None:
            # Each fold is fitted by the same call, without a subset.
            self.steps += ["fit$call$subset <- NULL", "data <- data[rows, , drop = FALSE]"]
        if problem.family.is_binary and problem.trials is None and not weights.all():
            # R's fit discards the outcome of a row of weight 0.
            self.steps += [
                "y <- model.response(fit$model)",
                "fit$y <- if (is.factor(y)) 1 * (y != levels(y)[1]) else 1 * y",
            ]
