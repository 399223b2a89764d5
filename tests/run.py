"""Build an environment in .test-envs and run the tests in it.

    python tests/run.py [PYTEST ARGUMENT ...]
    python tests/run.py benchmark [PART ...]     time pyboot_cv against its peers
    python tests/run.py manual [PAGE ...]        run the manual's code and rewrite its output and figures

With micromamba, mamba or conda the environment has R. Without them the tests use R's recorded results,
unless PYBOOT_CV_REQUIRE_R is set.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
R_PACKAGES = ROOT / "r_reference/environment.yml"
# The benchmark also times these R packages. The tests use their recorded results, which keeps CI fast.
BENCHMARK_PACKAGES = ["r-car", "r-caret", "r-e1071", "r-kernlab", "r-proc"]
MODULES = {"benchmark": "tests.benchmarks.run", "manual": "tests.manual"}
MISSING_R_MESSAGE = """
No micromamba, mamba or conda was found, so R was not installed. The tests against live R were SKIPPED.
The table of cases, the random stream and the data were checked against R's recorded results instead.
"""


def prepare_environment(manager, extra_packages):
    """Build the environment unless it is up to date, and return the command that runs its Python."""
    directory = ROOT / ".test-envs" / ("with-r" if manager else "without-r")
    if manager:
        create = [manager, "env", "create", "--quiet", "--yes", "--prefix", directory, "--file", R_PACKAGES]
        run_options = ["--no-capture-output"] if Path(manager).stem == "conda" else []
        python = [manager, "run", *run_options, "--prefix", directory, "python"]
    else:
        create = [sys.executable, "-m", "venv", directory]
        python = [directory / ("Scripts" if os.name == "nt" else "bin") / "python"]
    digest = hashlib.sha256(R_PACKAGES.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if not (directory / digest).exists():
        print(f"Building {directory.relative_to(ROOT)}", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        subprocess.run(create, check=True)
        requirement = ".[test,r]" if manager else ".[test]"
        subprocess.run([*python, "-m", "pip", "install", "--quiet", "--editable", requirement], check=True, cwd=ROOT)
        (directory / digest).touch()
    if extra_packages:
        options = ["--quiet", "--yes", "--prefix", directory, "--channel", "conda-forge"]
        subprocess.run([manager, "install", *options, *extra_packages], check=True)
    return python


def main(arguments):
    manager = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if manager:
        os.environ["PYBOOT_CV_REQUIRE_R"] = "1"
    elif os.environ.get("PYBOOT_CV_REQUIRE_R") or arguments[:1] == ["benchmark"]:
        return "R is required, but there is no micromamba, mamba or conda to install it with."
    module = MODULES[arguments.pop(0)] if arguments and arguments[0] in MODULES else "pytest"
    if module == "pytest":
        arguments = ["--numprocesses=auto", "--maxprocesses=4", *arguments]
    python = prepare_environment(manager, BENCHMARK_PACKAGES if module == MODULES["benchmark"] else [])
    status = subprocess.run([*python, "-m", module, *arguments], cwd=ROOT).returncode
    if not manager and module == "pytest":
        print(MISSING_R_MESSAGE)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
