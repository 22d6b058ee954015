"""The templates, and how they word figures. Every value that they print is escaped."""

import re
from collections.abc import Iterator
from datetime import datetime
from importlib import metadata
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from cssvm.scoring import ModelKind, kind_of
from service.console.forms import given
from service.console.wording import LABELS, wording
from service.core import callers
from service.core.fields import new_id
from service.core.formatting import format_money
from service.models.exports.table import HOW_TO_DERIVE, described_table
from service.platform.jobs.schemas import Job
from service.training.descriptions import (
    LEADING_WARNINGS,
    REWEIGHTED,
    applicants_in_words,
    describe_evidence,
    describe_recalibration,
    limits_in_words,
    loan_ages_in_words,
    offers_in_words,
)
from service.training.level_syntax import as_text
from service.training.schemas import TrainingOptions

UNDEFINED = "\u2013"
MINUS = str.maketrans("-", "\u2212")


def percent(share: float | None, digits: int = 1) -> str:
    return UNDEFINED if share is None else f"{share:z.{digits}%}".translate(MINUS)


def exact_percent(share: float) -> str:
    """With as many digits as the share has."""
    return f"{100 * share:g}%"


def money(amount: float | None) -> str:
    return UNDEFINED if amount is None else format_money(amount + 0.0).translate(MINUS)


def figure(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:z,.{digits}f}".translate(MINUS)


def signed(points: float) -> str:
    """A change in points."""
    return f"{points:+,.1f}".translate(MINUS) if round(points, 1) else "0.0"


def moment(when: datetime | str) -> str:
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return f"{when:%Y-%m-%d %H:%M} UTC"


def plain(value: Any) -> str:
    """Any value of a record, as text."""
    match value:
        case None | []:
            return UNDEFINED
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.0f}"
        case [list(), *_]:
            return " ".join(f"[{plain(group)}]" for group in value)
        case list():
            return ", ".join(map(plain, value))
        case dict():
            entries = [_entry(key, item) for key, item in value.items() if item is not None]
            return ", ".join(entries) or UNDEFINED
    return str(value)


def _entry(key: str, value: Any) -> str:
    text = f"({plain(value)})" if isinstance(value, dict) else plain(value)
    return f"{words(key)} {text}"


def gini(auc: float | None) -> str:
    """From the AUC, since an earlier release's record has no Gini."""
    return figure(None if auc is None else 2 * auc - 1)


def shares(limits: dict[str, Any] | None) -> str:
    """Limits or a referral in words, with each share as a percentage."""
    worded = {
        name: number if name in ("fee", "method") else exact_percent(number)
        for name, number in given(limits or {}).items()
    }
    return plain(worded)


def setting(value: Any, is_share: bool = False) -> str:
    """A value of a version's setting. Its keys may be users' names, so they stay as they are."""
    if isinstance(value, dict):
        entries = [
            f"{key}: ({setting(item)})" if isinstance(item, dict) else f"{key}: {setting(item)}"
            for key, item in value.items()
            if item is not None
        ]
        return "; ".join(entries)
    if isinstance(value, set):
        return plain(sorted(value))
    return f"{100 * value:g}%" if is_share and value is not None else plain(value)


def chosen_options(job: Job) -> list[str]:
    """A job's options that are not the default, under the forms' labels."""
    return list(_changed_options(job.options, TrainingOptions()))


def _changed_options(options: dict[str, Any], defaults: BaseModel) -> Iterator[str]:
    for name, value in options.items():
        default = getattr(defaults, name, None)
        if isinstance(default, BaseModel) and value:
            yield from _changed_options(value, default)
        elif value in (default, []) or name in ("model", "dataset", "activate"):
            continue
        elif name == "rules":
            yield from (f"Rule {rule['name']}: {rule['then']} if {rule['when']}" for rule in value)
        else:
            text = shares(value) if name in ("limits", "referral") else setting(value)
            yield f"{LABELS.get(name) or words(name).capitalize()}: {text}"


def model_kind(record: dict[str, Any]) -> ModelKind:
    return kind_of(record["parameters"]["chosen"]["kernel"])


def has_policy(record: dict[str, Any]) -> bool:
    """Whether it has one that can change a first decision."""
    return bool(record["policy"].keys() - {"rule", "grades", "offers"})


def words(name: str) -> str:
    """One of our own field names, with spaces."""
    return name.replace("_", " ")


def css_string(text: str) -> str:
    escaped = re.sub(r"[^\w ,]", lambda found: f"\\{ord(found[0]):x} ", text)
    return f"'{escaped}'"


TEMPLATES = Environment(
    loader=PackageLoader("service.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    function.__name__: function
    for function in (percent, money, figure, moment, plain, gini, shares, words, chosen_options)
}
TEMPLATES.filters["signed"] = signed
TEMPLATES.filters["css_string"] = css_string
TEMPLATES.filters["setting"] = setting
TEMPLATES.filters["exact_percent"] = exact_percent
TEMPLATES.filters["applicants_in_words"] = applicants_in_words
TEMPLATES.filters["limits_in_words"] = limits_in_words
TEMPLATES.filters["describe_recalibration"] = describe_recalibration
TEMPLATES.filters["bins_in_words"] = as_text
TEMPLATES.filters["loan_ages_in_words"] = loan_ages_in_words
TEMPLATES.filters["offers_in_words"] = offers_in_words
TEMPLATES.filters["describe_evidence"] = describe_evidence
TEMPLATES.globals["LEADING_WARNINGS"] = LEADING_WARNINGS
TEMPLATES.globals["HOW_TO_DERIVE"] = HOW_TO_DERIVE
TEMPLATES.globals["REWEIGHTED"] = REWEIGHTED
TEMPLATES.filters["described_table"] = described_table
TEMPLATES.filters["model_kind"] = model_kind
TEMPLATES.filters["job_kind"] = lambda kind: kind.replace("backtest", "back-test")
TEMPLATES.filters["whole"] = lambda count: figure(count, 0)
TEMPLATES.globals |= {
    name: getattr(callers, name)
    for name in ("READ_DATA", "READ_MODELS", "READ_DECISIONS", "READ_SUBJECT", "DRY_RUN")
}
TEMPLATES.tests["has_policy"] = has_policy
TEMPLATES.globals |= {"wording": wording, "new_id": new_id}
TEMPLATES.globals["release"] = metadata.version("cssvm")


def render_template(template: str, /, **values: Any) -> str:
    return TEMPLATES.get_template(f"{template}.html").render(values)
