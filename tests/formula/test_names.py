"""A name in a formula has the value that Python would give it on that line, or raises an error."""

import itertools
import linecache
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from textwrap import indent

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

TRIAL_COUNT = 300
ONES = {"one": [1.0]}
# The model's only coefficient is the value of the term.
PROBE = "pcv.lm('I(one * {term}) ~ 1', ONES).coefficients.iloc[0]"


@pytest.fixture(scope="module")
def mtcars():
    return pcv.load_dataset("mtcars")


def call_in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def generate_program(rng):
    """Return nested scopes, some of which bind NAME, that evaluate PROBE and store its value in ``result``."""
    values, labels = itertools.count(2), itertools.count()

    def generate_expression(depth):
        if not depth:
            return rng.choice(["PROBE"] * 5 + ['eval("PROBE", globals(), {"other": 0})'])
        variable, inner, value = rng.choice(["NAME", "other"]), generate_expression(depth - 1), next(values)
        return rng.choice(
            [
                f"(lambda {variable}: {inner})({value})",
                f"[{inner} for {variable} in [{value}]][0]",
                f"{{0: {inner}\n for {variable} in [{value}]}}[0]",
                f"next({inner} for {variable} in [{value}])",
                f"[{variable} for {variable} in [{inner}]][0]",
                f"next(map(\nlambda {variable}: {inner},\n[{value}]))",
                f"[lambda: {inner} for {variable} in [{value}]][0]()",
            ]
        )

    def generate_scope(body, label):
        function = f"def {label}():\n{body}\n    return result"
        return rng.choice(
            [
                f"{function}\nresult = {label}()",
                f"@partial\n{function}\nresult = call_in_thread({label})",
                f"def {label}():\n{body}\n    yield result\nresult = next({label}())",
                f"class {label}:\n{body}\nresult = {label}.result",
                f"class C{label}:\n    NAME = 0\n    @staticmethod\n{indent(function, '    ')}\n"
                f"result = C{label}().{label}()",
                f"def make({rng.choice(['NAME', 'other'])}):\n{indent(function, '    ')}\n    return {label}\n"
                f"result = make({next(values)})()",
            ]
        )

    def generate_block(depth):
        lines = ["global NAME"] * (rng.random() < 0.08)
        if rng.random() < 0.4:
            lines += [f"NAME = {next(values)}"] + ["del NAME"] * (rng.random() < 0.15)
        lines += ["[0 for NAME in [1]]"] * (rng.random() < 0.2)
        if depth:
            lines.append(generate_scope(indent(generate_block(depth - 1), "    "), f"scope{next(labels)}"))
        else:
            lines.append(f"result = {generate_expression(rng.randrange(3))}")
        return "\n".join(lines + [f"NAME = {next(values)}"] * (rng.random() < 0.1))

    return f"{generate_block(rng.randrange(4))}\n"


@pytest.fixture
def run_cell(monkeypatch):
    """Run source as a notebook does, which registers it with linecache, and return its ``result``."""
    numbers = itertools.count()

    def run(source, has_source=True):
        filename = f"<cell {next(numbers)}>"
        if has_source:
            monkeypatch.setitem(linecache.cache, filename, (len(source), None, source.splitlines(True), filename))
        namespace = {"__name__": "__main__", "pcv": pcv, "ONES": ONES, "partial": partial}
        namespace["call_in_thread"] = call_in_thread
        exec(compile(source, filename, "exec"), namespace)
        return namespace["result"]

    return run


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("name", ["size", "T"])
def test_random_nesting_never_gives_wrong_value(name, has_source, run_cell):
    rng, resolved_count = random.Random(f"{name} {has_source}"), 0
    for _ in range(TRIAL_COUNT):
        program = ("NAME = 1.5\n" * (name == "size") + generate_program(rng)).replace("NAME", name)
        try:
            expected = run_cell(program.replace("PROBE", name))
        except NameError:
            # Where Python has no T, it is R's.
            expected = 1 if name == "T" else None
        except SyntaxError:
            continue
        try:
            actual = run_cell(program.replace("PROBE", PROBE.format(term=name)), has_source)
        except pcv.PybootError as error:
            assert f'* {{{name}}}) ~ 1"' in str(error), program
        except NameError:
            continue
        else:
            assert actual == pytest.approx(expected), program
            resolved_count += 1
    assert resolved_count > TRIAL_COUNT / 10


@pytest.mark.parametrize(
    "program",
    [
        "size = 3\nresult = PROBE",
        "size = 1\nresult = [PROBE for size in [3]][0]",
        "size = 1\nresult = next(PROBE for size in [3])",
        "size = 3\nresult = [PROBE for _ in [1]][0]",
        "size = 3\n[0 for size in [1]]\nresult = [lambda: PROBE for _ in [1]][0]()",
        "size = 1\nresult = (lambda size: PROBE)(3)",
        "size = 1\nclass A:\n    size = 3\n    value = PROBE\nresult = A.value",
        "size = 3\nclass A:\n    size = 1\n    def read(self): return PROBE\nresult = A().read()",
        "size = 3\ndef outer():\n    [0 for size in [1]]\n    return lambda: PROBE\nresult = outer()()",
        "def outer(size):\n    return lambda: size and PROBE\nresult = outer(3)()",
        "def outer(size):\n    return lambda size=size: PROBE\nresult = outer(3)()",
        "size = 1\nresult = eval('''PROBE''', globals(), {'size': 3})",
    ],
)
def test_variable_of_calling_frame_is_resolved(program, run_cell):
    assert run_cell(program.replace("PROBE", PROBE.format(term="size"))) == pytest.approx(3)


@pytest.mark.parametrize(
    "binding",
    [
        "size = 3",
        "import math as size",
        "from math import tau as size",
        "def size(): pass",
        "[(size := 3) for _ in [1]]",
        "match 3:\n        case size: pass",
        "match {}:\n        case {**size}: pass",
        "try: pass\n    except OSError as size: pass",
    ],
)
def test_enclosing_variable_raises_and_shows_template(binding, run_cell):
    program = f"size = 1\ndef outer():\n    {binding}\n    return lambda: {PROBE.format(term='size')}\nouter()()"
    with pytest.raises(pcv.PybootError, match=r'enclosing scope.*t"I\(one \* \{size\}\) ~ 1"'):
        run_cell(program)


@pytest.mark.parametrize(
    ("definition", "term", "qualified_name"),
    [
        ("def scale(x): return x", "scale(1)", "base::scale"),
        ("from numpy import log10 as log", "log(1)", "base::log"),
        ("poly = partial(pow, exp=2)", "poly(1)", "stats::poly"),
        ("T = 1000", "T", "base::T"),
        ("pi = 3.14", "pi", "base::pi"),
    ],
)
def test_redefined_r_name_raises(definition, term, qualified_name, run_cell):
    with pytest.raises(pcv.PybootError, match=f't".*env=.*{qualified_name}'):
        run_cell(f"{definition}\n{PROBE.format(term=term)}")


def test_suggested_fixes_resolve_redefined_r_name():
    def exp(x):
        return x + 4

    T = 1000
    assert pcv.lm(t"I({exp}(one) * {T}) ~ 1", ONES).coefficients.iloc[0] == 5000
    assert pcv.lm("I(exp(one) * T) ~ 1", ONES, env={"exp": exp, "T": T}).coefficients.iloc[0] == 5000
    assert pcv.lm("I(exp(one) * T) ~ 1", ONES, env={}).coefficients.iloc[0] == pytest.approx(np.e)
    fit = pcv.lm("I(base::exp(one) * base::T) ~ 1", ONES)
    assert fit.formula == "I(base::exp(one) * base::T) ~ 1"
    assert fit.coefficients.iloc[0] == pytest.approx(np.e)


def test_library_imports_and_non_functions_do_not_conflict(mtcars):
    from numpy import abs, log, pi, poly  # noqa: F401
    from patsy import bs, scale  # noqa: F401

    c = [1, 2]
    formula = "log(mpg, 2) ~ bs(hp, knots = c(99, 150)) + scale(wt) + poly(qsec, 2) + abs(am * pi)"
    expected = pcv.lm(formula, mtcars, env={}).coefficients
    assert_close(pcv.lm(formula, mtcars).coefficients, expected)
    assert_close(pcv.lm(formula, mtcars, env=globals() | locals()).coefficients, expected)


def test_column_precedes_env_which_precedes_calling_frame():
    one, first, second = 7, 2, 3  # noqa: F841
    fit = pcv.lm("I(one * first * second) ~ 1", ONES, env={"one": 11, "first": 5})
    assert fit.coefficients.iloc[0] == 15
    with pytest.raises(pcv.PybootError, match="no column or variable 'first'"):
        pcv.lm("I(one * first) ~ 1", ONES, env={})


def test_lazy_imports_are_resolved(run_cell, tmp_path, monkeypatch):
    (tmp_path / "lazy_transforms.py").write_text("SIZE = 3\ndef double(x): return 2 * x\nscale = double\n")
    monkeypatch.syspath_prepend(tmp_path)
    imports = "lazy from lazy_transforms import SIZE, double, scale\nlazy from numpy import exp\n"
    assert run_cell(f"{imports}result = {PROBE.format(term='double(SIZE) * exp(0)')}") == 6
    with pytest.raises(pcv.PybootError, match="base::scale"):
        run_cell(imports + PROBE.format(term="scale(1)"))


def test_nested_function_reads_global_in_interactive_source():
    probe = PROBE.format(term="size")
    program = f"import pyboot_cv as pcv\nONES, size = {ONES}, 3\ndef outer(): return lambda: {probe}\nprint(outer()())"
    assert float(subprocess.check_output([sys.executable, "-c", program])) == 3


STATISTIC = "def result(data, rows):\n    return pcv.lm('mpg ~ I(wt / {name})', data, rows=rows).coefficients"


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_global_gives_same_result_on_workers(backend, mtcars, run_cell):
    statistic = run_cell(f"size = 3\n{STATISTIC.format(name='size')}")
    with joblib.parallel_config(backend=backend):
        actual = pcv.boot(mtcars, statistic, 40, seed=1, n_jobs=2).t
    assert_close(actual, pcv.boot(mtcars, statistic, 40, seed=1).t)


def test_conflict_raises_with_workers(mtcars, run_cell):
    with pytest.raises(pcv.PybootError, match="base::T"):
        pcv.boot(mtcars, run_cell(f"T = 3\n{STATISTIC.format(name='T')}"), 40, seed=1, n_jobs=2)


def test_pickled_function_without_its_global_raises(mtcars, run_cell):
    statistic = cloudpickle.loads(cloudpickle.dumps(run_cell(f"size = 3\n{STATISTIC.format(name='size')}")))
    with pytest.raises(pcv.PybootError, match=r"I\(wt / \{size\}\)"):
        statistic(mtcars, None)


def test_scheduled_call_has_no_calling_frame(mtcars):
    k = 3
    assert pcv.lm("mpg ~ poly(hp, k)", mtcars).rank == k + 1
    with pytest.raises(pcv.PybootError, match=r"poly\(hp, \{k\}\)"):
        joblib.Parallel(1)(joblib.delayed(pcv.lm)("mpg ~ poly(hp, k)", mtcars) for k in (1, 2))
    assert call_in_thread(partial(pcv.lm, "exp(one) ~ 1", ONES)).rank == 1


def test_forwarding_library_variables_are_not_read():
    func = 4  # noqa: F841
    assert pd.DataFrame(ONES).pipe(partial(pcv.lm, "I(one * func) ~ 1")).coefficients.iloc[0] == 4
