"""Simulated ill-conditioned models for testing the fold solvers."""

import numpy as np
import pandas as pd

import pyboot_cv as pcv
from pyboot_cv import families

KINDS = [
    "plain",
    "heavy tails",
    "lognormal",
    "leverage",
    "rare events",
    "near separation",
    "rare levels",
    "separated level",
    "many levels",
    "large counts",
    "duplicates",
    "bad scaling",
    "wide",
]
FAMILIES = {
    "logit": families.binomial(),
    "probit": families.binomial("probit"),
    "cloglog": families.binomial("cloglog"),
    "cauchit": families.binomial("cauchit"),
    "poisson": families.poisson(),
    "poisson sqrt": families.poisson("sqrt"),
    "Gamma": families.Gamma(),
    "Gamma log": families.Gamma("log"),
    "Gamma identity": families.Gamma("identity"),
    "inverse gaussian log": families.inverse_gaussian("log"),
    "gaussian log": families.gaussian("log"),
    "tweedie": families.tweedie(1.5, 0),
    "negative binomial": families.negative_binomial(2),
    "gaussian": families.gaussian(),
    "glm_nb": families.negative_binomial(2),
}


def _simulate_columns(kind, n, rng):
    p = 20 if kind == "wide" else 3
    draw = {"heavy tails": lambda size: rng.standard_t(2, size), "lognormal": rng.lognormal}.get(kind, rng.normal)
    x = draw(size=(n, p))
    if kind == "leverage":
        x[:4] *= 40
    return np.round(x) if kind == "duplicates" else x


def _simulate_response(family, eta, trials, rng):
    if family.is_binary:
        return rng.binomial(trials, family.link.inverse(eta)) / trials
    mean = trials * np.exp(1 + eta / 2)
    if family.link.power not in (0, 1) or (family.name == "Gamma" and family.link.power == 1):
        mean = trials * family.link.inverse(family.link.link(np.float64(4)) * (1 + np.tanh(eta / 3) / 2))
    if family.is_least_squares:
        return trials * eta + rng.standard_t(3, len(eta))
    if not family.is_valid_response(np.zeros(1))[0] or family.variance_power == 0:
        return mean * rng.gamma(8, 1 / 8, len(eta))
    return rng.poisson(mean * (1 if family.variance_power == 1 else rng.gamma(2, 0.5, len(eta))))


def make_ill_conditioned_fit(kind, family_name, n, seed):
    """Return simulated data and a fit to them. Odd seeds add prior weights, some of them 0, and an offset."""
    rng, family = np.random.default_rng(seed), FAMILIES[family_name]
    x = _simulate_columns(kind, n, rng)
    eta = np.clip(x @ rng.normal(0, 0.7 * x.shape[1] ** -0.5, x.shape[1]), -4, 4)
    eta = {"rare events": eta - 3.5, "near separation": eta * (8 if family.is_binary else 2)}.get(kind, eta)
    data = pd.DataFrame(x * [1e-6, 1, 1e6] + [0, 2000, 0] if kind == "bad scaling" else x).add_prefix("x")
    if kind == "rare levels":
        data["g"] = np.r_[np.repeat(["c", "d", "e"], [4, 12, 25]), rng.choice(["a", "b"], n - 41)]
    if kind == "many levels":
        data["g"] = pd.Categorical(rng.permutation(n) % 12)
    trials = 10**6 if kind == "large counts" else 1
    data["y"] = _simulate_response(family, eta, trials, rng)
    if kind == "separated level":
        data["g"] = rng.permutation(np.arange(n) < rng.choice([5, 30, n // 4])) ^ rng.choice([True, False])
        is_rare = data["g"] == (data["g"].mean() < 0.5)
        data.loc[is_rare, "y"] = rng.integers(2) if family.is_binary else data["y"].min()
    fit_arguments = {}
    if seed % 2:
        fit_arguments["weights"] = rng.choice(4, n, p=[0.04, 0.32, 0.32, 0.32])
        fit_arguments["offset"] = rng.choice([0, 0.1], n) * (family.link.power in (None, 0) or family.is_least_squares)
    if family.is_binary and trials > 1:
        fit_arguments["weights"] = fit_arguments.get("weights", np.ones(n)) * trials
    if family_name == "glm_nb":
        return data, pcv.glm_nb("y ~ .", data, **fit_arguments)
    return data, pcv.glm("y ~ .", family, data, **fit_arguments)
