"""Render the manual in place: run a page's ``python`` blocks, and regenerate the output and figures after them.

A block runs as in a notebook: the value of its last expression is shown. A block fenced as ``py`` is not run.
"""

import ast
import contextlib
import hashlib
import io
import re
import sys
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image

import pyboot_cv as pcv

matplotlib.use("agg")
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "vignettes").glob("*.md"))]
BLOCK = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n.*?^```\n)?(?:\n!\[([^\n]*)\]\(figures/[\w-]+-\d+\.png\)\n)?", re.S | re.M
)


def capture_output(code, namespace):
    *statements, last = ast.parse(code).body
    with contextlib.redirect_stdout(io.StringIO()) as stdout, warnings.catch_warnings():
        warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
        warnings.simplefilter("default", UserWarning)
        if not isinstance(last, ast.Expr) or code.rstrip().endswith(";"):
            exec(code, namespace)
        else:
            exec(compile(ast.Module(statements, []), "<manual>", "exec"), namespace)
            value = eval(compile(ast.Expression(last.value), "<manual>", "eval"), namespace)
            print("" if value is None else repr(value))
    return "\n".join(line.rstrip() for line in stdout.getvalue().strip("\n").split("\n"))


def compute_fingerprint(figure):
    """Return a hash of the labels and data of ``figure``. Its pixels would change with matplotlib's version."""
    contents = []
    for ax in figure.axes:
        contents += [ax.get_xlabel(), ax.get_ylabel(), ax.get_title(), *ax.get_legend_handles_labels()[1]]
        values = [line.get_xydata() for line in ax.lines] + [[bar.get_height()] for bar in ax.patches]
        contents += [f"{np.abs(part).sum():.4g}" for part in values]
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def render_page(page):
    """Return the regenerated text of ``page``, and the figures whose files are missing or stale."""
    namespace, stale_figures, figures = {"__name__": "manual"}, {}, []
    pcv.set_seed(0)
    pyplot.close("all")

    def render_block(block):
        output = capture_output(block[1], namespace)
        text = f"```python\n{block[1]}```\n" + (f"\n```text\n{output}\n```\n" if output else "")
        if pyplot.get_fignums():
            figures.append(pyplot.gcf())
            pyplot.close("all")
            path = page.parent / "figures" / f"{page.stem}-{len(figures)}.png"
            if not path.exists() or Image.open(path).info.get("Comment") != compute_fingerprint(figures[-1]):
                stale_figures[path] = figures[-1]
            text += f"\n![{block[2] or 'Figure'}](figures/{path.name})\n"
        return text

    return BLOCK.sub(render_block, page.read_text(encoding="utf-8")), stale_figures


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        text, stale_figures = render_page(page)
        page.write_text(text, encoding="utf-8")
        for path, figure in stale_figures.items():
            figure.savefig(path, dpi=90, metadata={"Comment": compute_fingerprint(figure)})
