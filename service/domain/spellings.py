"""Telling when two spellings of a category mean the same."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from service.domain.values import Value, as_category

TRUE_WORDS = ("true", "yes", "y", "t", "1")
FALSE_WORDS = ("false", "no", "n", "f", "0")
BOOLEAN_WORDS = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")
# Without training's levels, the others may as well be grades or counts.
PLAINLY_BOOLEAN = {"true", "yes", "y", "false", "no", "n"}


@dataclass(frozen=True)
class Spellings:
    """What training showed of how one category is written."""

    # Whether Y, yes, true and 1 are one value.
    is_boolean: bool = False
    # Levels that training had beside another with the same `key`. They stay apart.
    distinct: frozenset[str] = frozenset()

    @classmethod
    def of(cls, levels: Iterable[str | None], constants: Collection[Value]) -> Self:
        """It keeps only the levels that a formula's `constants` could match."""
        given = {level for level in levels if level is not None}
        booleans = sum(level.casefold() in BOOLEAN_WORDS for level in given)
        loose = cls(is_boolean=2 * booleans > len(given))
        if booleans == len(given):
            return loose
        counts = Counter(map(loose.key, given))
        shared = {key for key in loose.keys(constants) if counts[key] > 1}
        distinct = frozenset(level for level in given if loose.key(level) in shared)
        return cls(loose.is_boolean, distinct)

    @classmethod
    def guessed_from(cls, constants: Collection[Value]) -> Self:
        """For a feature whose levels are not known."""
        return cls(is_boolean=not cls().keys(constants).isdisjoint(PLAINLY_BOOLEAN))

    def key(self, level: str) -> str:
        """The same for all spellings of one value."""
        folded = level.casefold()
        return BOOLEAN_WORDS.get(folded, folded) if self.is_boolean else folded

    def keys(self, constants: Iterable[Value]) -> set[str]:
        return {self.key(level) for level in map(as_category, constants) if level}

    def not_meant_by(self, constants: Collection[Value]) -> set[str]:
        """The levels that have a constant's key, but that training told apart from it."""
        written = set(map(as_category, constants))
        # A constant in none of training's spellings stands for them all.
        return {
            level
            for level in self.distinct - written
            if self.key(level) not in self.keys(written - self.distinct)
        }


class KnownLevels:
    """Gives a category's value the spelling that a model knows it by."""

    def __init__(self, levels: Iterable[str | None]) -> None:
        self._levels = set(levels)
        self._key = Spellings.of(self._levels, ()).key
        given = [level for level in self._levels if level is not None]
        counts = Counter(map(self._key, given))
        self._by_key = {self._key(level): level for level in given if counts[self._key(level)] == 1}

    def respelled(self, column: Iterable[Value]) -> list[Value]:
        return [
            self._by_key.get(self._key(value), value)
            if isinstance(value, str) and value not in self._levels
            else value
            for value in column
        ]
