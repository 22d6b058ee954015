"""Telling when two spellings of a category mean the same."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from cssvm.scoring import BOOLEAN_LETTERS, BOOLEANS
from service.core.values import Value, as_category

TRUTH_OF = BOOLEANS | {pair[truth]: truth for pair in BOOLEAN_LETTERS for truth in (False, True)}
BOOLEAN_WORDS = {word: "true" if truth else "false" for word, truth in TRUTH_OF.items()}
# The others may as well be grades or counts.
PLAINLY_BOOLEAN = {"true", "yes", "y", "false", "no", "n"}


@dataclass(frozen=True)
class Spellings:
    """What training showed of how one category is written."""

    # Whether Y, yes, true and 1 are one value.
    is_boolean: bool = False
    # Levels that training had beside another with the same `key`. They stay apart.
    distinct: frozenset[str] = frozenset()
    # Whether training had true and false, and nothing else.
    has_only_booleans: bool = False
    # Without training's levels, only the plainly boolean words are taken for one value.
    is_guess: bool = False

    @classmethod
    def of(cls, levels: Iterable[str | None], constants: Collection[Value]) -> Self:
        """It keeps only the levels that a formula's `constants` could match."""
        given = {level for level in levels if level is not None}
        loose = cls(is_boolean=_are_boolean(given))
        if loose.is_boolean and all(level.casefold() in BOOLEAN_WORDS for level in given):
            truths = set(map(loose.key, given))
            return cls(is_boolean=True, has_only_booleans=len(truths) == 2)
        counts = Counter(map(loose.key, given))
        shared = {key for key in loose.keys(constants) if counts[key] > 1}
        distinct = frozenset(level for level in given if loose.key(level) in shared)
        return cls(loose.is_boolean, distinct)

    @classmethod
    def guessed_from(cls, constants: Collection[Value]) -> Self:
        """For a feature whose levels are not known."""
        words = cls().keys(constants)
        return cls(is_boolean=words <= PLAINLY_BOOLEAN, is_guess=True)

    def key(self, level: str) -> str:
        """The same for all spellings of one value."""
        folded = level.casefold()
        if not self.is_boolean or (self.is_guess and folded not in PLAINLY_BOOLEAN):
            return folded
        return BOOLEAN_WORDS.get(folded, folded)

    def keys(self, constants: Iterable[Value]) -> set[str]:
        return {self.key(level) for level in map(as_category, constants) if level}

    def not_meant_by(self, constants: Collection[Value]) -> set[str]:
        """The levels that have a constant's key, but that training told apart from it."""
        written = set(map(as_category, constants))
        # A constant in none of training's spellings stands for them all.
        general_keys = self.keys(written - self.distinct)
        return {level for level in self.distinct - written if self.key(level) not in general_keys}


def _are_boolean(levels: set[str]) -> bool:
    """Most must be words for true or false. But F beside N, with no word for true, is a code."""
    folded = {level.casefold() for level in levels}
    words = folded & BOOLEAN_WORDS.keys()
    has_one_truth = len({BOOLEAN_WORDS[word] for word in words}) == 1
    are_codes = has_one_truth and len(words) > 1 and not words <= PLAINLY_BOOLEAN
    return 2 * len(words) > len(folded) and not are_codes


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
