"""car's ``vif``."""

import numpy as np
import pandas as pd

from pyboot_cv.adapters.model_extraction import AnyFit, extract_model
from pyboot_cv.models.glm import statistics
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, warn
from pyboot_cv.utils.validation import validate_call


@validate_call(aliases={"mod": "fit"}, not_ported="type")
def vif(fit: AnyFit) -> pd.Series | pd.DataFrame:
    """Compute variance inflation factors as ``car::vif`` does, generalised as by Fox and Monette (1992).

    Parameters
    ----------
    fit
        A fit from `lm`, `glm`, `glm_nb` or statsmodels, with two terms or more.

    Returns
    -------
    A Series with a value for each term. If a term has several columns, a DataFrame with car's columns ``GVIF``,
    ``Df`` and ``GVIF^(1/(2*Df))``.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> vif(lm("mpg ~ wt + hp + qsec", load_dataset("mtcars"))).round(2).to_dict()
    {'wt': 2.53, 'hp': 4.92, 'qsec': 2.87}
    """
    model = extract_model(fit)[0]
    design, covariance = model.design, statistics.compute_covariance(model, 1.0)
    if aliased := [
        name for name, value in zip(design.column_names, covariance.diagonal(), strict=True) if np.isnan(value)
    ]:
        raise PybootError(
            f"The fit has aliased coefficients ({format_truncated_list(aliased)}), whose VIF is infinite. Remove them."
        )
    # patsy may split a term into parts with one label.
    column_terms, labels = pd.factorize(np.repeat(design.term_labels, np.diff(design.term_boundaries)))
    if len(labels) < 2:
        raise PybootError(f"vif needs at least 2 terms, but the fit has {format_count(len(labels), 'term')}.")
    if not design.intercept:
        warn("The fit has no intercept, so its variance inflation factors may not be meaningful.")
    covariance = covariance[design.term_boundaries[0] :, design.term_boundaries[0] :]
    deviations = np.sqrt(covariance.diagonal())
    correlation = covariance / deviations / deviations[:, None]
    # By the Schur complement, det(R without the term) / det(R) is the determinant of the term's block of R's inverse.
    inverse = np.linalg.inv(correlation)
    blocks = [np.ix_(column_terms == term, column_terms == term) for term in range(len(labels))]
    factors = np.exp([np.linalg.slogdet(correlation[block] @ inverse[block]).logabsdet for block in blocks])
    if len(labels) == len(column_terms):
        return pd.Series(factors, labels)
    df = np.bincount(column_terms)
    return pd.DataFrame({"GVIF": factors, "Df": df, "GVIF^(1/(2*Df))": factors ** (0.5 / df)}, labels)
