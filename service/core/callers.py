"""Who is calling, and the scopes that say what a caller may do."""

import unicodedata
from dataclasses import dataclass
from enum import StrEnum

# As OpenID Connect limits a subject.
MAX_PERSON_LENGTH = 255
# In place of a key's name, for somebody whom the identity provider vouches for.
BY_TOKEN = "(token)"


class Scope(StrEnum):
    PREDICT = "predict"
    TRAIN = "train"
    APPROVE = "approve"
    REVIEW = "review"
    AUDIT = "audit"
    ERASE = "erase"

    @property
    def role(self) -> str:
        """The role at the identity provider that gives this scope."""
        return f"cssvm:{self}"


# A caller needs any one of the scopes in such a tuple.
READ_DATA = (Scope.TRAIN, Scope.AUDIT)
READ_MODELS = (Scope.TRAIN, Scope.APPROVE, Scope.AUDIT)
READ_DECISIONS = (Scope.REVIEW, Scope.AUDIT)
READ_SUBJECT = (Scope.ERASE, Scope.AUDIT)
DRY_RUN = (Scope.TRAIN, Scope.REVIEW)


@dataclass(frozen=True)
class Caller:
    # The person, whom records and claims name: a key's owner, or the subject of a token.
    name: str
    scopes: frozenset[Scope] = frozenset()
    # The API key that they used, or `BY_TOKEN`.
    key_name: str | None = None

    def may(self, *scopes: str) -> bool:
        return not self.scopes.isdisjoint(scopes)

    @property
    def is_identified(self) -> bool:
        return self not in (ANONYMOUS, COMMAND_LINE)

    @property
    def credential(self) -> str:
        """Whose retries a request is among. Two systems do not share them through one owner."""
        if self.key_name == BY_TOKEN:
            return f"{BY_TOKEN} {self.name}"
        return self.key_name or self.name

    @property
    def key_to_record(self) -> str | None:
        """The key's name, unless the person's name already gives it."""
        return None if self.key_name == self.name else self.key_name

    def wording_of(self, *scopes: str) -> str:
        """What this caller would need for one of the scopes, for a refusal."""
        if self.key_name == BY_TOKEN:
            return f"the role {' or '.join(Scope(scope).role for scope in scopes)}"
        return f"a key with the scope {' or '.join(scopes)}"

    def is_person(self, name: str) -> bool:
        """A provider and whoever typed `--owner` may spell one name in different cases."""
        return _folded(self.name) == _folded(name)


def checked_person(name: str) -> str:
    """A name from `--owner` or from a token, which records will keep."""
    name = name.strip()
    if not 0 < len(name) <= MAX_PERSON_LENGTH or not name.isprintable():
        raise ValueError(f"must be 1 to {MAX_PERSON_LENGTH} printable characters")
    if _folded(name).startswith("("):
        raise ValueError("must not start with a bracket, as the service's own names do")
    return name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


# No person's name starts with a bracket, so these cannot be impersonated in a record.
ANONYMOUS = Caller("(no key)", frozenset(Scope))
COMMAND_LINE = Caller("(command line)", frozenset(Scope))
# For what the service does by itself, such as sealing decisions.
BACKGROUND = Caller("(service)")
