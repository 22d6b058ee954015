"""Messages name the API's fields. The console and the command line put their own names in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from service.domain.errors import Fault, ServiceError

# Each has an upload option such as id_column.
COLUMNS = ("id", "date", "outcome", "gain", "loss", "misclassification", "profit")
QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
# Only what cannot be an ordinary word: outcome_column, svm.C, GET /jobs, "the option good or bad".
NAME = r"(?:GET|POST) /\w+|\b[a-z]+(?:[._]\w+)+"
OPTIONS = r"(?<=option )\w+(?:(?:, | or )\w+)*"
PART = re.compile(f"({QUOTED})|({OPTIONS})|{NAME}")
RULE = re.compile(r"policy\.rules\.(\d+)\.?(\w*)")
RULE_PARTS = {"when": "condition", "then": "action"}


@dataclass(frozen=True)
class Wording:
    # By the API's name. A nested field may be listed under its last part alone.
    names: Mapping[str, str]
    # What a version calls its features.
    labels: Mapping[str, str] = field(default_factory=dict)

    def text(self, message: str) -> str:
        """Users' own text is quoted in a message, and stays as it is."""
        labels = {repr(name): f"\u201c{label}\u201d" for name, label in self.labels.items()}

        def replace(part: re.Match) -> str:
            if part[1]:
                return labels.get(part[0], part[0])
            if part[2]:
                return re.sub(r"\w+", lambda word: self.names.get(word[0], word[0]), part[0])
            return self._name(part[0])

        return PART.sub(replace, message)

    def lines(self, error: ServiceError) -> list[str]:
        """The error's detail, and then its further faults."""
        if not error.faults:
            return [self.text(error.detail)]
        first, *others = map(self._fault, error.faults)
        around = error.detail.split(str(error.faults[0]))
        return [first.join(map(self.text, around)), *others]

    def _fault(self, fault: Fault) -> str:
        name = fault.field
        if name and name in self.labels:
            name = self.labels[name]
        elif name and not fault.row:  # in a row, it is one of the user's columns
            name = self._name(name)
        return str(Fault(fault.row, name, self.text(fault.message)))

    def _name(self, path: str) -> str:
        if rule := RULE.fullmatch(path):
            return f"the {RULE_PARTS.get(rule[2], rule[2] or 'row')} of rule {int(rule[1]) + 1}"
        first, _, rest = path.partition(".")
        if found := self.names.get(path) or (first in ("policy", "svm") and self._last(path)):
            return found
        return f"{self.names[first]}, {rest}" if first in self.names else path

    def _last(self, path: str) -> str | None:
        return self.names.get(path.rpartition(".")[2])
