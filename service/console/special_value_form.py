"""Special values as ticks, each with a meaning to type. `special_values.html` draws them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from service.console.forms import Form
from service.core.errors import Fault, invalid
from service.core.formatting import format_number
from service.data.reading.summary import Summary
from service.models.record import special_values_of

# As the option `special_values`: by feature and code, the meaning.
SpecialValues = dict[str, dict[str, str]]


@dataclass(frozen=True)
class CodeTick:
    """One code, with all the features in which it has one meaning."""

    # The name of its checkbox.
    name: str
    code: str
    features: list[str]
    # Empty for a code that has none yet.
    meaning: str = ""

    @property
    def meaning_name(self) -> str:
        return f"{self.name}-meaning"


def found_codes(
    summary: Summary, declared: SpecialValues | None, features: Collection[str]
) -> list[CodeTick]:
    """The codes that the upload found in these features, unless they have a meaning already."""
    features_by_code = defaultdict(list)
    for feature, warning in summary.feature_warnings.items():
        if warning.code != "looks_like_codes" or feature not in features:
            continue
        known = special_values_of({"special_values": declared}, feature)
        for code in warning.parameters["codes"]:
            if code not in known:
                features_by_code[code].append(feature)
    return [
        CodeTick(f"found{format_number(code)}", format_number(code), found_in)
        for code, found_in in sorted(features_by_code.items())
    ]


def declared_codes(declared: SpecialValues | None) -> list[CodeTick]:
    features_by_meaning = defaultdict(list)
    for feature, meanings in (declared or {}).items():
        for code, meaning in meanings.items():
            features_by_meaning[code, meaning].append(feature)
    return [
        CodeTick(f"declared-{place}", code, features, meaning)
        for place, ((code, meaning), features) in enumerate(features_by_meaning.items())
    ]


def filled_ticks(ticks: list[CodeTick]) -> list[tuple[str, str]]:
    """The names and texts of their inputs, before anybody has typed."""
    inputs = []
    for tick in ticks:
        if tick.meaning:
            inputs += [(tick.name, "yes"), (tick.meaning_name, tick.meaning)]
    return inputs


def read_ticks(form: Form, ticks: list[CodeTick]) -> SpecialValues:
    faults = [fault for tick in ticks for fault in _faults_of(form, tick)]
    if faults:
        raise invalid(faults)
    ticked: SpecialValues = {}
    for tick in ticks:
        if form.text(tick.name):
            for feature in tick.features:
                ticked.setdefault(feature, {})[tick.code] = form.text(tick.meaning_name)
    return ticked


def _faults_of(form: Form, tick: CodeTick) -> list[Fault]:
    is_ticked = form.text(tick.name)
    meaning = form.text(tick.meaning_name)
    if is_ticked and not meaning:
        return [Fault(None, tick.meaning_name, "type what the code means; reasons will say it")]
    if meaning and not is_ticked and not tick.meaning:
        return [Fault(None, tick.meaning_name, "tick the code, or clear its meaning")]
    return []


def tick_labels(ticks: list[CodeTick]) -> dict[str, str]:
    """What an error calls each of their inputs."""
    return {tick.meaning_name: f"The meaning of {tick.code}" for tick in ticks}


def with_typed(ticked: SpecialValues, typed: SpecialValues) -> SpecialValues:
    """A line that was typed for one feature wins over a tick for many."""
    return {name: ticked.get(name, {}) | typed.get(name, {}) for name in [*ticked, *typed]}
