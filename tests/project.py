"""The project's own files that tests read: the manual and the Compose file."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
COMPOSE_SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def page(name):
    file = ROOT / "README.md" if name == "README" else ROOT / "docs" / f"{name}.md"
    return file.read_text(encoding="utf-8")


def examples(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def run_examples(name):
    """The names that a page's Python examples leave behind."""
    names = {}
    exec("\n".join(examples(name, "python")), names)
    return names
