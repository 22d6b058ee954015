"""Released routes, fields, commands, flags and library names keep working."""

import ast

import pytest

from tests.project import ROOT, examples
from tests.released.interfaces import INTERFACES, breaks, stored_facts


@pytest.mark.parametrize("interface", INTERFACES)
def test_the_stored_list_still_holds_and_is_complete(interface):
    stored = stored_facts(interface)
    current = set(INTERFACES[interface]())
    assert breaks(stored, current) == []
    assert sorted(current - stored) == [], "Add these with `make pin`."


def test_a_removal_or_a_new_demand_is_a_break_and_an_addition_is_not():
    stored = {"fit", "fit(X)", "fit requires X"}
    assert breaks(stored, {"fit", "fit(X)", "fit(seed)", "score", "score requires y"}) == []
    assert breaks(stored, {"fit", "fit requires X"}) == ["fit(X)"]
    assert breaks(stored, stored | {"fit(y)", "fit requires y"}) == ["fit requires y"]


def test_the_manual_imports_only_pinned_names():
    pages = [file.relative_to(ROOT / "docs").with_suffix("") for file in ROOT.glob("docs/**/*.md")]
    code = ast.parse("\n".join(example for name in pages for example in examples(name, "python")))
    imported = {
        f"{node.module}.{alias.name}"
        for node in ast.walk(code)
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("cssvm", "service"))
        for alias in node.names
    }
    assert "cssvm.limits.fit_band" in imported
    assert imported - stored_facts("library") == set()
