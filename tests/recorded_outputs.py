"""Comparison with the outputs that an R script recorded through r_reference/labs/recorder.R."""

import json
from pathlib import Path

import numpy as np

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "r_reference"


def load_recorded_outputs(path):
    """Return the outputs by name. ``path`` is relative to r_reference, such as ``"labs/chapter_4.json"``."""
    return json.loads((REFERENCE_DIRECTORY / path).read_text(encoding="utf-8"))


def normalize_printout(text):
    """Remove trailing spaces, and the blank lines at both ends."""
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")


def assert_output_matches(actual, recorded, rtol=1e-8, atol=1e-12):
    """Compare ``str(actual)`` with a recorded printout, or ``actual``, row by row, with recorded values."""
    if "printout" in recorded:
        actual_text, expected_text = map(normalize_printout, (str(actual), "\n".join(recorded["printout"])))
        assert actual_text == expected_text, f"\n{actual_text}\n\nR prints:\n{expected_text}"
        return
    values = np.ravel(actual)
    if values.dtype.kind in "fiub":
        expected = np.array([np.nan if value == "NA" else value for value in recorded["values"]], float)
        np.testing.assert_allclose(values.astype(float), expected, rtol, atol, strict=True)
    else:
        assert list(map(str, values)) == recorded["values"]
