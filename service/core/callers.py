"""Who is calling, and the scopes that say what a caller may do."""

from dataclasses import dataclass
from enum import StrEnum


class Scope(StrEnum):
    PREDICT = "predict"
    TRAIN = "train"
    APPROVE = "approve"
    REVIEW = "review"
    AUDIT = "audit"
    ERASE = "erase"


# A caller needs any one of the scopes in such a tuple.
READ_DATA = (Scope.TRAIN, Scope.AUDIT)
READ_MODELS = (Scope.TRAIN, Scope.APPROVE, Scope.AUDIT)
READ_DECISIONS = (Scope.REVIEW, Scope.AUDIT)
READ_SUBJECT = (Scope.ERASE, Scope.AUDIT)
DRY_RUN = (Scope.TRAIN, Scope.REVIEW)


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: frozenset[Scope]

    def may(self, *scopes: str) -> bool:
        return not self.scopes.isdisjoint(scopes)

    @property
    def has_key(self) -> bool:
        return self not in (ANONYMOUS, COMMAND_LINE)


# No key's name has brackets, so these cannot be impersonated in a record.
ANONYMOUS = Caller("(no key)", frozenset(Scope))
COMMAND_LINE = Caller("(command line)", frozenset(Scope))
# For what the service does by itself, such as sealing decisions.
BACKGROUND = Caller("(service)", frozenset())
