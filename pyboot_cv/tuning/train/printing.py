"""caret's printout of a tuned model."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from pyboot_cv.rcompat.printing import format_numbers
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.tuning.train.control import TrainControl
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.preprocessing import STEP_DESCRIPTIONS
from pyboot_cv.tuning.train.tuner import MAX_LISTED_SIZES, Evaluation, TunedModel

# A paragraph longer than the console's width is wrapped at nine tenths of it.
_CONSOLE_WIDTH, _WRAP_WIDTH = 80, 72
_RULE_DESCRIPTIONS = {"oneSE": " the one SE rule", "tolerance": " a tolerance rule"}


def format_tuned_model(model: TunedModel) -> str:
    """Return the text of caret's ``print.train``."""
    control, evaluation, search = model.specification.control, model.evaluation, model.search
    steps = ", ".join(f"{STEP_DESCRIPTIONS[step]} ({len(search.rows.column_names)})" for step in search.steps)
    lines = [
        f"{search.method.label} \n",
        *_format_dimensions(model),
        f"\nPre-processing: {steps} " if steps else "\nNo pre-processing",
        f"Resampling: {_describe_resampling(control, len(evaluation.resample_names) if evaluation else 0)} ",
    ]
    if evaluation is not None:
        sizes = list(map(str, evaluation.sample_sizes))
        sizes += ["..."] * (len(evaluation.sample_sizes) == MAX_LISTED_SIZES)
        lines += [
            f"Summary of sample sizes: {', '.join(sizes)} ",
            *_format_results(search.settings, evaluation, control),
        ]
    return "\n".join(lines)


def find_varying_parameters(settings: Sequence[Setting]) -> list[str]:
    """Return the names of the parameters that have more than one value."""
    return [name for name in settings[0] if len({repr(setting[name]) for setting in settings}) > 1]


def _format_dimensions(model: TunedModel) -> list[str]:
    frame, classes = model.frame, model.search.rows.response.classes
    # caret counts the data columns that the formula names, even if only to remove them.
    removed_names = {name for node in frame.formula.removed for name in node.names}
    predictor_count = len({*frame.scope.data_column_names, *removed_names}) - 1
    rows, predictors, class_count = format_numbers([frame.design.n, predictor_count, len(classes)], digits=15)
    # caret writes the plural only if the count has no padding.
    lines = [f"{rows} samples", f"{predictors} predictor{'s' if predictors > '1' else ''}"]
    if classes:
        lines.append(f"{class_count} classes: {', '.join(f"'{format_label(label)}'" for label in classes)} ")
    return lines


def _describe_resampling(control: TrainControl, resample_count: int) -> str:
    return {
        "boot": f"Bootstrapped ({resample_count} reps)",
        "cv": f"Cross-Validated ({control.number} fold)",
        "repeatedcv": f"Cross-Validated ({control.number} fold, repeated {control.repeats} times)",
        "LOOCV": "Leave-One-Out Cross-Validation",
        "LGOCV": f"Repeated Train/Test Splits Estimated ({resample_count} reps, {round(100 * control.p, 1):g}%)",
        "none": "None",
    }[control.method]


def _format_results(settings: list[Setting], evaluation: Evaluation, control: TrainControl) -> list[str]:
    varying_names, best = find_varying_parameters(settings), settings[evaluation.best_index]
    columns = {name: _format_column([setting[name] for setting in settings]) for name in varying_names}
    columns |= {name: format_numbers(means, missing="NaN") for name, means in evaluation.metrics.means.items()}
    lines = [f"Resampling results{' across tuning parameters' * bool(varying_names)}:\n", _format_table(columns), ""]
    constants = [
        f"Tuning parameter '{name}' was held constant at a value of {_format_column([value])[0]}"
        for name, value in best.items()
        if name not in varying_names and name != "parameter"
    ]
    if constants:
        lines.append(_wrap_paragraph("\n".join(constants)))
    if varying_names:
        extreme = f"the {'largest' if evaluation.maximize else 'smallest'} value"
        rule = _RULE_DESCRIPTIONS.get(control.selection_function, extreme)
        lines.append(_wrap_paragraph(f"{evaluation.metric} was used to select the optimal model using {rule}."))
        *others, last = (f"{name} = {_format_column([value])[0]}" for name, value in best.items())
        values = f"values used for the model were {', '.join(others)} and" if others else "value used for the model was"
        lines.append(_wrap_paragraph(f"The final {values} {last}."))
    return lines


def _format_column(values: list[Any]) -> list[str]:
    if all(isinstance(value, bool | np.bool_) for value in values):
        texts = [str(value).upper() for value in values]
        return [text.rjust(max(map(len, texts))) for text in texts]
    return format_numbers(values) if all(isinstance(value, Real) for value in values) else list(map(str, values))


def _format_table(columns: dict[str, list[str]]) -> str:
    cells = [[name, *texts] for name, texts in columns.items()]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in cells]
    return "\n".join("".join(f"  {text}" for text in row) for row in zip(*padded, strict=True))


def _wrap_paragraph(text: str) -> str:
    if len(text) <= _CONSOLE_WIDTH:
        return text
    first_word, *words = text.split(" ")
    lines = [first_word]
    for word in words:
        if len(lines[-1]) + 1 + len(word) > _WRAP_WIDTH:
            lines.append("")
        lines[-1] += f" {word}"
    return "\n".join(lines)
