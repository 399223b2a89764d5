"""R's ``boot::cv.glm`` and the workflow around it, with R's numbers."""

from typing import TYPE_CHECKING, NoReturn

lazy from pyboot_cv import costs, families
lazy from pyboot_cv import r as r
lazy from pyboot_cv.adapters.procedures.learner import Learner
lazy from pyboot_cv.adapters.procedures.procedure import Procedure
lazy from pyboot_cv.adapters.transforms import bs, cut, ns, poly
lazy from pyboot_cv.assessment.akaike_weights import aictab
lazy from pyboot_cv.assessment.anova import anova
lazy from pyboot_cv.assessment.calibration_curve import Calibration, calibration
lazy from pyboot_cv.assessment.collinearity import vif
lazy from pyboot_cv.assessment.confusion import ConfusionMatrix, confusion_matrix
lazy from pyboot_cv.assessment.diagnostics import Diagnostics, glm_diag
lazy from pyboot_cv.assessment.factor_coding import contrasts
lazy from pyboot_cv.assessment.roc_curve import Roc, roc
lazy from pyboot_cv.bootstrap.intervals import boot_ci
lazy from pyboot_cv.bootstrap.replicates import boot
lazy from pyboot_cv.bootstrap.result import Bootstrap
lazy from pyboot_cv.costs.cost import Cost
lazy from pyboot_cv.cross_validation.comparison import compare
lazy from pyboot_cv.cross_validation.comparison_result import Comparison
lazy from pyboot_cv.cross_validation.delta import Delta
lazy from pyboot_cv.cross_validation.estimates import cross_validate, cv_glm, validation_set
lazy from pyboot_cv.cross_validation.folds import make_folds
lazy from pyboot_cv.cross_validation.results import CrossValidation, CvGlm, Validation
lazy from pyboot_cv.datasets import list_datasets, load_dataset
lazy from pyboot_cv.formula.matrices import model_matrix, scale
lazy from pyboot_cv.models.components.fit import ComponentFit
lazy from pyboot_cv.models.discriminant.fits import Lda, LeaveOneOutClasses, Qda
lazy from pyboot_cv.models.discriminant.fitting import lda, qda
lazy from pyboot_cv.models.gam.fit import Gam
lazy from pyboot_cv.models.gam.fitting import gam
lazy from pyboot_cv.models.gam.plots import plot_gam
lazy from pyboot_cv.models.glm.fit import Fit
lazy from pyboot_cv.models.glm.fitting import glm, glm_nb, lm, update
lazy from pyboot_cv.models.glm.summary import Summary
lazy from pyboot_cv.models.glmnet.fit import GlmnetFit
lazy from pyboot_cv.models.glmnet.fitting import glmnet
lazy from pyboot_cv.models.knn.classifier import Vote, knn
lazy from pyboot_cv.models.loess.fit import Loess
lazy from pyboot_cv.models.loess.fitting import loess
lazy from pyboot_cv.models.naive_bayes.fit import NaiveBayes
lazy from pyboot_cv.models.naive_bayes.fitting import naive_bayes
lazy from pyboot_cv.models.smooth_spline.fitting import SmoothSpline, smooth_spline
lazy from pyboot_cv.rcompat.data_files import read_r
lazy from pyboot_cv.rcompat.distributions import rbinom, rexp, rgamma, rnorm, rpois, runif
lazy from pyboot_cv.rcompat.random_stream import set_seed
lazy from pyboot_cv.rcompat.sampling import sample
lazy from pyboot_cv.selection.best_subsets import regsubsets
lazy from pyboot_cv.selection.single_terms import add1, drop1
lazy from pyboot_cv.selection.stepwise import step
lazy from pyboot_cv.selection.subset_results import BestSubsets
lazy from pyboot_cv.tuning.components import pcr, plsr
lazy from pyboot_cv.tuning.cv_glmnet import CvGlmnet, cv_glmnet
lazy from pyboot_cv.tuning.train.control import train_control
lazy from pyboot_cv.tuning.train.fit import TrainFit
lazy from pyboot_cv.tuning.train.fitting import train
lazy from pyboot_cv.tuning.train.partition import create_data_partition
lazy from pyboot_cv.utils.errors import PybootError, PybootWarning
lazy from pyboot_cv.utils.not_ported import explain_missing_name

__version__ = "0.3.0"

__all__ = [
    "BestSubsets",
    "Bootstrap",
    "Calibration",
    "Comparison",
    "ComponentFit",
    "ConfusionMatrix",
    "Cost",
    "CrossValidation",
    "CvGlm",
    "CvGlmnet",
    "Delta",
    "Diagnostics",
    "Fit",
    "Gam",
    "GlmnetFit",
    "Lda",
    "Learner",
    "LeaveOneOutClasses",
    "Loess",
    "NaiveBayes",
    "Procedure",
    "PybootError",
    "PybootWarning",
    "Qda",
    "Roc",
    "SmoothSpline",
    "Summary",
    "TrainFit",
    "Validation",
    "Vote",
    "add1",
    "aictab",
    "anova",
    "boot",
    "boot_ci",
    "bs",
    "calibration",
    "compare",
    "confusion_matrix",
    "contrasts",
    "costs",
    "create_data_partition",
    "cross_validate",
    "cut",
    "cv_glm",
    "cv_glmnet",
    "drop1",
    "families",
    "gam",
    "glm",
    "glm_diag",
    "glm_nb",
    "glmnet",
    "knn",
    "lda",
    "list_datasets",
    "lm",
    "load_dataset",
    "loess",
    "make_folds",
    "model_matrix",
    "naive_bayes",
    "ns",
    "pcr",
    "plot_gam",
    "plsr",
    "poly",
    "qda",
    "rbinom",
    "read_r",
    "regsubsets",
    "rexp",
    "rgamma",
    "rnorm",
    "roc",
    "rpois",
    "runif",
    "sample",
    "scale",
    "set_seed",
    "smooth_spline",
    "step",
    "train",
    "train_control",
    "update",
    "validation_set",
    "vif",
]


# A type checker would take a module's __getattr__ to mean that every name exists.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        hint = explain_missing_name(name, __all__, Fit)
        raise AttributeError(f"module 'pyboot_cv' has no attribute {name!r}.{hint}")
