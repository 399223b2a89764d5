import re

import pytest

import pyboot_cv as pcv
from tests.manual import PAGES, ROOT, render_page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_output_is_current(page):
    text, stale_figures = render_page(page)
    assert text == page.read_text(encoding="utf-8"), "Run: python tests/run.py manual"
    assert not stale_figures, "Run: python tests/run.py manual"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+\.\w+)?(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_reference_lists_all_public_names():
    reference = (ROOT / "vignettes/reference.md").read_text(encoding="utf-8")
    names = [*pcv.__all__, *pcv.costs.__all__, *pcv.families.__all__, *pcv.r.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
