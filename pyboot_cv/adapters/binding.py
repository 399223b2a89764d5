"""From any model that a user passes to its task."""

from typing import Any

from pyboot_cv.adapters.model_extraction import StatsmodelsFit, extract_model
from pyboot_cv.models.glm.task import bind_glm
from pyboot_cv.protocols.task import ResamplingTask, SupportsResampling
from pyboot_cv.utils.errors import PybootError, format_truncated_list

type AnyModel = SupportsResampling | StatsmodelsFit


def bind_model(model: AnyModel, data: Any) -> ResamplingTask:
    """Bind a model with one prediction for each row to ``data``. statsmodels' fits lack the protocol's method."""
    if data is None:
        raise PybootError("data is None. Pass the DataFrame that the model is for.")
    if not hasattr(type(model), "bind_data"):
        return bind_glm(*extract_model(model, data))  # type: ignore[arg-type]
    task = model.bind_data(data)  # type: ignore[union-attr]
    if task.candidates is not None:
        name = task.candidates.name or "its tuning parameter"
        raise PybootError(
            f"The model has a prediction for each value of {name} "
            f"({format_truncated_list(task.candidates, 3)}), so it has no single "
            "error. Fit it with one value, or pass a model that is tuned by cross-validation."
        )
    return task
