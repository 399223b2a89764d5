"""Spline bases as arrays with R's attributes, and the transforms in patsy and formulaic formulas."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from tests.helpers import assert_close


@pytest.mark.parametrize("name", ["bs", "ns"])
def test_knots_match_r(R, cars, name):
    basis = getattr(pcv, name)(cars.displ, df=6)
    for attribute in ("knots", "Boundary.knots", "degree"):
        expected = R(f"attr(splines::{name}(x, df = 6), '{attribute}')", x=cars.displ.to_numpy())
        assert_close(getattr(basis, attribute.replace(".", "_")), expected)
    rebuilt = getattr(pcv, name)(cars.displ[:3], knots=basis.knots, Boundary_knots=basis.Boundary_knots)
    assert_close(rebuilt, basis[:3])


def test_basis_behaves_as_array(cars):
    basis = pcv.ns(cars.displ, 3)
    array = np.array(basis)
    for result in (basis * 2, basis @ np.ones(3), basis.mean(axis=0), basis > 0):
        assert type(result) is np.ndarray
    assert isinstance(basis.sum(), float)
    assert repr(basis) == repr(array)
    assert_close(pd.DataFrame(basis), array)
    assert_close(sm.OLS(cars.hwy, basis).fit().params, np.linalg.lstsq(array, cars.hwy, rcond=None)[0])
    assert_close(pickle.loads(pickle.dumps(basis)).knots, basis.knots)


def test_unported_argument_is_rejected():
    with pytest.raises(pcv.PybootError, match="'simple' is not ported"):
        pcv.poly([1, 2, 3], simple=True)


TERMS = ["poly(displ, 1)", "poly(displ, 2)", "ns(displ, df=3)", "bs(displ, 5)", "cut(displ, 3)"]
CONTEXT = {"pcv": pcv, "poly": pcv.poly, "ns": pcv.ns, "bs": pcv.bs, "cut": pcv.cut}


@pytest.mark.parametrize("term", TERMS)
def test_statsmodels_predicts_with_fitted_basis(cars, term):
    fit = smf.ols(f"hwy ~ {term}", cars, eval_env=CONTEXT).fit()
    assert_close(fit.predict(cars[:9]), pcv.lm(f"hwy ~ {term}", cars).fitted_values[:9])


@pytest.mark.parametrize("prefix", ["", "pcv."])
@pytest.mark.parametrize("term", TERMS)
def test_formulaic_specification_keeps_fitted_basis(cars, prefix, term):
    matrix = formulaic.model_matrix(prefix + term, cars, context=CONTEXT)
    assert_close(matrix.to_numpy(), pcv.lm(f"hwy ~ {term}", cars).model_matrix())
    specification = pickle.loads(pickle.dumps(matrix.model_spec))
    assert "displ" in specification.required_variables
    assert_close(specification.get_model_matrix(cars[:9], context=CONTEXT).to_numpy(), matrix.to_numpy()[:9])


@pytest.mark.parametrize("term", TERMS)
def test_formulaic_without_context_raises_instead_of_changing_basis(cars, term):
    specification = formulaic.model_matrix(term, cars, context=CONTEXT).model_spec
    with pytest.raises(formulaic.errors.FormulaicError):
        specification.get_model_matrix(cars[:9])
