"""The message for a name that the package does not have, which is often that of an R function."""

from collections.abc import Iterable

from pyboot_cv.utils.errors import format_suggestion

# The functions in the manual's table of what is not ported, in snake case and without their packages.
NOT_PORTED = frozenset({"bam", "gbm", "lmer", "multinom", "nnet", "random_forest", "rlm", "rpart", "rq", "svm", "tree"})


def explain_missing_name(name: str, public_names: Iterable[str], fit_type: type) -> str:
    """Return a sentence that says what to use instead of ``name``, or an empty string."""
    if name.lower().replace("_", "") in {function.replace("_", "") for function in NOT_PORTED}:
        return (
            f" R's {name} is not ported. The table 'What is not ported' in vignettes/cross-validation.md has the "
            "nearest Python tool, which Procedure can cross-validate."
        )
    if not name.startswith("_") and hasattr(fit_type, name.lower()):
        return f" R's function of a fit is an attribute here: fit.{name.lower()}"
    return format_suggestion(name, public_names)
