"""vignettes/porting.md requires files and R, so this test executes its steps."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import pyboot_cv as pcv
from pyboot_cv.r import session

PAGE = Path(__file__).parents[2] / "vignettes" / "porting.md"


def test_porting_steps_match_page(R, tmp_path, monkeypatch):
    blocks = re.findall(r"^```(?:r|py|text)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M)
    script, port, test, failure, fix, stale = blocks
    monkeypatch.chdir(tmp_path)
    R('utils::write.csv(MASS::Insurance, "claims.csv", row.names = FALSE)')
    Path("analysis.R").write_text(script)
    Path("test_analysis.py").write_text(test)

    def run_test(port):
        exec(port, names := {})
        monkeypatch.setitem(sys.modules, "analysis", SimpleNamespace(**names))
        runpy.run_path("test_analysis.py")["test_agrees_with_r"]()

    def fail_to_start():
        raise pcv.PybootError("This needs R and rpy2.")

    with pytest.raises(AssertionError, match=f"^{re.escape(failure)}"):
        run_test(port)
    fixed = port.replace("fit = ", f"{fix}fit = ")
    run_test(fixed)
    monkeypatch.setattr(session, "start", fail_to_start)
    run_test(fixed)
    Path("analysis.R").write_text(script.replace("+ Age ", ""))
    with pytest.raises(pcv.PybootError, match=re.escape(stale.strip())):
        run_test(fixed)
