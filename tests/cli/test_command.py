import io
import json
import subprocess
import sys

import pytest

import pyboot_cv as pcv
from pyboot_cv.cli.command import main

TABLE = pcv.load_dataset("mpg")[["hwy", "displ", "drv"]][::3]


def test_single_formula_prints_r_delta(run):
    status, stdout, stderr = run("mammals", "log(brain) ~ log(body)", "-K", "6", "--seed", "123")
    assert (status, stdout.split("\n")[-2], stderr) == (0, "0.5167296 0.5120674 ", "")


def test_several_formulas_are_compared(run, tmp_path):
    formulas = [f"hwy ~ poly(displ, {degree})" for degree in (1, 2, 3, 4)]
    _, stdout, _ = run("mpg", *formulas, "--json", "--plot", str(tmp_path / "errors.png"))
    assert [round(model["raw"], 5) for model in json.loads(stdout)["models"]] == [
        14.92437,
        11.91775,
        11.78047,
        11.93978,
    ]
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    assert f"Best: {formulas[2]}" in run("mpg", *formulas)[1]


def test_generated_seed_reproduces_run(run):
    arguments = ["nodal", "r ~ xray", "--family", "binomial", "--link", "probit", "--cost", "log_loss", "-K", "5"]
    result, seed = run(*arguments)[1].split("Seed: ")
    assert run(*arguments, "--seed", seed.strip())[1] == result


@pytest.mark.parametrize("name", pcv.costs.__all__)
def test_every_cost_gives_valid_json(run, name):
    nodal, formulas = pcv.load_dataset("nodal"), ["r ~ xray + acid", "r ~ stage"]
    expected = pcv.cv_glm(nodal, pcv.glm(formulas[0], "binomial", nodal), 3, getattr(pcv.costs, name), seed=1).error
    options = ["--family", "binomial", "--cost", name, "-K", "3", "--seed", "1", "--json"]
    single = json.loads(run("nodal", formulas[0], *options)[1], parse_constant=pytest.fail)
    comparison = json.loads(run("nodal", *formulas, *options)[1], parse_constant=pytest.fail)
    assert [single["raw"], comparison["models"][0]["raw"]] == pytest.approx([expected, expected])


def test_fold_column_is_not_predictor(run):
    folds = TABLE.index % 4
    stdout = run("hwy ~ .", "--folds", "part", "--json", file=TABLE.assign(part=folds).to_csv(index=False))[1]
    assert json.loads(stdout)["raw"] == pytest.approx(pcv.cv_glm(TABLE, pcv.lm("hwy ~ .", TABLE), folds=folds).error)


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("inverse.gaussian", pcv.families.inverse_gaussian()),
        ("Gamma(link = log)", pcv.families.Gamma("log")),
        ("tweedie(var.power = 1.5, link.power = 0)", pcv.families.tweedie(1.5, 0)),
        ("families.tweedie(2, -1)", pcv.families.tweedie(2, -1)),
        ("quasi(power(1/4), variance = 'mu')", pcv.families.quasi(pcv.families.power(0.25), "mu")),
        ("quasi(log, mu^2)", pcv.families.quasi("log", "mu^2")),
        ("negative.binomial(3)", pcv.families.negative_binomial(3)),
    ],
    ids=str,
)
def test_family_accepts_r_syntax(run, cars, text, family):
    stdout = run("mpg", "hwy ~ displ", "--family", text, "-K", "3", "--seed", "1", "--json")[1]
    assert json.loads(stdout)["raw"] == pcv.cv_glm(cars, pcv.glm("hwy ~ displ", family, cars), 3, seed=1).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["auto", "mpg ~ year"], "Did you mean 'Auto'"),
        (["mpg", "hwy ~ main(displ)"], "no function 'main'"),
        (["mpg", "hwy ~ displ", "--folds", "yeer"], "Did you mean 'year'"),
        (["mpg", "hwy ~ displ", "--family", "normal"], "family must be"),
        (["mpg", "hwy ~ displ", "--skip", "1"], "built-in"),
        (["mpg", "hwy ~ displ", "--family", "Gamma(log)", "--link", "log"], "leave out --link"),
        (["mpg", "hwy ~ displ", "--family", "tweedie(pwer = 1)"], "no argument 'pwer'"),
        (["mpg", "hwy ~ displ", "--family", "tweedie"], "var_power"),
    ],
)
def test_invalid_arguments_exit_with_message(run, arguments, message):
    status, stdout, stderr = run(*arguments)
    assert (status, stdout) == (1, "")
    assert message in stderr


@pytest.mark.parametrize(("option", "choice"), [("--cost", "rmse"), ("--link", "cloglog")])
def test_invalid_choice_lists_valid_ones(capsys, option, choice):
    with pytest.raises(SystemExit, match="2"):
        main(["mpg", "hwy ~ displ", option, "other"])
    assert choice in capsys.readouterr().err


def test_auc_without_folds_names_command_options(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["nodal", "r ~ xray", "--family", "binomial", "--cost", "auc"])
    assert "Pass -K or --folds" in capsys.readouterr().err


def test_output_escapes_unencodable_characters(run, monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        status, _, _ = run("hwy ~ 1", "hwy ~ λ", file=TABLE.rename(columns={"displ": "λ"}).to_csv(index=False))
    assert status == 0
    assert rb"hwy ~ \u03bb" in stdout.buffer.getvalue()


def test_help_imports_neither_pandas_nor_scipy():
    source = (
        "import runpy, sys; sys.modules.update(pandas=None, scipy=None); runpy.run_module('pyboot_cv', {}, '__main__')"
    )
    process = subprocess.run([sys.executable, "-c", source, "--help"], capture_output=True, text=True, check=True)
    assert "--family" in process.stdout
