"""The manual's examples run, and nothing that users can reach is left out of it."""

import re
from pathlib import Path

from typer.main import get_command

from cssvm import Limits
from service.app import create_app
from service.applications.schemas import Columns
from service.cli import app
from service.settings import Settings

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def run_examples(name):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)), names)
    return names


def test_the_examples_of_limits_run_and_the_rows_needed_are_right():
    names = run_examples("limits")
    assert 0.04 < names["errors"] / names["among"] <= 0.05
    assert names["actions"].tolist() == [1, 0]
    for other in (None, 0.5):
        limits = [Limits(limit, other, confidence=0.95) for limit in (0.2, 0.1, 0.05, 0.01)]
        needed = [str(each.fewest_rows("false_positive_rate")) for each in limits]
        assert " | ".join(needed) in page("limits")


def test_the_library_examples_run():
    names = run_examples("library")
    assert names["search"].best_score_ > 0.2
    assert names["approve"] < names["decline"]


def test_every_route_option_setting_and_command_is_documented():
    paths = create_app().openapi()["paths"]
    expected = {
        "api": [f"`{method.upper()} {path}`" for path in paths for method in paths[path]],
        "data": [f"`{option}`" for option in Columns.model_fields],
        "operations": [f"`CSSVM_{setting.upper()}`" for setting in Settings.model_fields]
        + [f"`cssvm {command}" for command in get_command(app).commands],
    }
    assert [term for name in expected for term in expected[name] if term not in page(name)] == []
