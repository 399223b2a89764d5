"""Cross-validate R formulas on a table, with the numbers of R's boot::cv.glm."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from pyboot_cv.cli.text import normalize_text
from pyboot_cv.utils.errors import PybootError

# These import pandas and scipy, which --help does not need.
lazy from pyboot_cv import costs
lazy from pyboot_cv.cli.analysis import run_analysis
lazy from pyboot_cv.families.links import LINK_NAMES

_SIGINT_EXIT_STATUS = 130


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _ArgumentParser(
        prog="pyboot-cv", description=__doc__, epilog='Example: pyboot-cv mammals "log(brain) ~ log(body)"'
    )
    add = parser.add_argument
    add("data", metavar="DATA", help="a CSV, TSV, Excel, Parquet or R file, or a built-in data set such as Auto")
    add("formulas", metavar="FORMULA", nargs="+", type=normalize_text, help="a quoted R formula; several are compared")
    add = parser.add_argument_group("the model").add_argument
    add("--family", default="gaussian", help='as in R: gaussian (the default), binomial, "tweedie(1.5, 0)" and so on')
    add("--link", help="as in R: log, probit and so on (default: the family's)")
    add = parser.add_argument_group("cross-validation").add_argument
    add("-K", "-k", "--K", type=float, help="the number of folds (default: leave-one-out)")
    add("--folds", metavar="COLUMN", type=normalize_text, help="a column of fold labels, instead of -K")
    add("--cost", default="mse", help="mse (the default), mae, misclassification, log_loss, auc, deviance and so on")
    add("--seed", type=int, help="as R's set.seed (default: a new one, which is printed)")
    add("--sample-kind", choices=["Rejection", "Rounding"], default="Rejection", help="Rounding is R before 3.6")
    add = parser.add_argument_group("the file").add_argument
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or , (default: detected)")
    repeatable: dict[str, Any] = {"action": "append", "default": [], "type": normalize_text}
    add("--na", metavar="TEXT", **repeatable, help="text for a missing value besides NA; may be repeated")
    add("--as-is", metavar="COLUMN", **repeatable, help="take a column's text as labels, unchecked; may be repeated")
    add("--encoding", help="(default: UTF-8)")
    add("--skip", metavar="N", type=int, default=0, help="the number of lines to ignore before the header search")
    add("--row-names", action="store_true", help="each row starts with a name that has no header")
    add("--sheet", metavar="NAME", help="the sheet of an Excel workbook")
    add("--object", metavar="NAME", help="the data frame of an .RData file")
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON, with all digits")
    add("--plot", metavar="FILE", help="save a plot of the result (needs matplotlib)")

    options = parser.parse_intermixed_args(arguments)
    for flag, value, choices in (("--cost", options.cost, costs.__all__), ("--link", options.link, LINK_NAMES)):
        if value is not None and value not in choices:
            parser.error(f"{flag} must be one of {', '.join(choices)}, but it is {value!r}")
    if options.cost == "auc" and options.K is None and options.folds is None:
        parser.error("--cost auc is biased in leave-one-out. Pass -K or --folds")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with ``arguments``, by default ``sys.argv[1:]``, and return its exit status."""
    # Python already escapes the characters that stderr cannot encode.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parse_arguments(arguments)
        with warnings.catch_warnings(record=True, action="default", category=UserWarning) as caught:
            output = run_analysis(options)
    except PybootError as error:
        print(f"pyboot-cv: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _SIGINT_EXIT_STATUS
    for warning in caught:
        print(f"pyboot-cv: warning: {warning.message}", file=sys.stderr)
    print(output)
    return 0
