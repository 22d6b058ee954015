"""The manual's examples run, and nothing that users can reach is left out of it."""

import re
from functools import partial

from cssvm import Limits
from service.app import create_app
from service.cli.commands import COMMANDS
from service.data.reading.options import UploadOptions
from service.settings import Settings
from service.training.schemas import TrainingOptions
from tests.project import ROOT, page, run_examples


def test_the_rows_needed_for_a_guarantee_are_right():
    for other, method in ((None, "cutoff"), (0.5, "cutoff"), (0.5, "profit")):
        sure = partial(Limits, false_negative_rate=other, confidence=0.95, method=method)
        limits = [sure(limit) for limit in (0.2, 0.1, 0.05, 0.01)]
        needed = [str(limit.fewest_rows("false_positive_rate")) for limit in limits]
        assert " | ".join(needed) in page("how-to/set-limits")
    assert Limits(0.1, confidence=0.95).most_errors("false_positive_rate", 200) == 12
    assert "the rule may approve 12" in page("explanation/limits")


def test_the_library_examples_run():
    names = run_examples("how-to/library")
    assert 0.04 < names["errors"] / names["among"] <= 0.05
    assert names["actions"].tolist() == [1, 0]
    assert names["search"].best_score_ > 0.2
    assert names["approve"] < names["decline"]


def test_every_route_option_setting_and_command_is_documented():
    paths = create_app().openapi()["paths"]
    expected = {
        "reference/api": [f"`{method.upper()} {path}`" for path in paths for method in paths[path]]
        + [f"`CSSVM_{setting.upper()}`" for setting in Settings.model_fields],
        "reference/files": [f"`{option}`" for option in UploadOptions.model_fields],
        "reference/operations": [f"`cssvm {command}" for command in COMMANDS],
        "reference/training": [f"`{option}" for option in TrainingOptions.model_fields],
    }
    assert [term for name in expected for term in expected[name] if term not in page(name)] == []


def test_every_link_leads_to_a_page_and_heading_and_every_page_is_in_the_readme():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
    broken = []
    for file in pages:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text("utf-8")):
            target = file.parent / path if path else file
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((file.name, path, anchor))
    assert broken == []
    paths = [page_path.relative_to(ROOT).as_posix() for page_path in pages[1:]]
    assert [path for path in paths if f"({path})" not in page("README")] == []


def test_every_source_file_and_function_that_the_manual_names_exists():
    text = "".join(file.read_text("utf-8") for file in ROOT.glob("docs/**/*.md"))
    sources = [
        file
        for top in ("cssvm", "service", "tests", "benchmarks")
        for file in (ROOT / top).rglob("*.py")
    ]

    def files(path):
        return [file for file in sources if file.as_posix().endswith(f"/{path}")]

    assert [path for path in re.findall(r"`([\w/]+\.py)`", text) if not files(path)] == []
    named = re.findall(r"`(?:\w+\.)?(\w+)` in `([\w/]+\.py)`", text)
    assert len(named) > 10
    for name, path in named:
        definition = rf"(def|class) {name}[(:]|^{name}(:.*)? ="
        found = (re.search(definition, file.read_text("utf-8"), re.M) for file in files(path))
        assert any(found), (name, path)


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
