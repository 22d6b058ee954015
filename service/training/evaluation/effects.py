"""How far each feature moves the served model, by the method that gives a decision its reasons."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard import (
    CLEAR_EVIDENCE,
    POINTS_PER_LOG_ODDS,
    Monotony,
    ordered_values,
    rank_evidence,
)
from cssvm.scoring import Attribution, Scorecard, Scorer
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.training.evaluation.value_groups import group_by_value

ROWS = 2000
MAX_BANDS = 8
RANGES = 6
# An effect has a direction if it follows its feature's rank so closely, and varies so much.
MIN_CORRELATION, MIN_SPREAD = 0.5, 0.02


class Effects(NamedTuple):
    """For each row of the sample, against the average applicant, and positive for more risk."""

    sample: TrainingData
    by_feature: dict[str, NDArray]
    scale: str


def effects_of(
    scorer: Scorer, reference: NDArray | None, by_sign: bool, sample: TrainingData
) -> Effects:
    """`reference` is a kernel's. A feature that a scorecard dropped has an effect of 0."""
    if isinstance(card := scorer.svm, Scorecard):
        names, scale = card.features, "log_odds"
        effects = -card.contributions(sample.columns) / POINTS_PER_LOG_ODDS
    else:
        assert reference is not None
        names, scale = list(scorer.encoder.types), "score" if by_sign else "log_odds"
        X = scorer.encoder.encode(sample.columns)
        by_column = Attribution(scorer, reference, by_sign).effects(X, card.score(X))
        effects = -np.add.reduceat(by_column, scorer.encoder.starts[:-1], axis=1)
    effects -= sample.counts @ effects / sample.counts.sum()
    nothing = dict.fromkeys(sorted(sample.types), np.zeros(len(sample)))
    return Effects(sample, nothing | dict(zip(names, effects.T, strict=True)), scale)


def describe_effects(effects: Effects) -> dict[str, Any]:
    """Strongest first."""
    sample = effects.sample

    def describe(name: str, effect: NDArray) -> dict[str, Any]:
        column, codes = sample.columns[name], sample.special.get(name, [])
        groups = (
            group_by_value(column, sample.types[name], MAX_BANDS, RANGES, codes)
            if effect.any()
            else []
        )
        bands = [
            {"value": label, "rows": int(rows.sum()), "effect": sample.mean(effect, rows)}
            for label, rows, _ in groups
        ]
        return {"feature": name, "size": sample.mean(np.abs(effect)), "bands": bands}

    features = sorted(
        map(describe, *zip(*effects.by_feature.items(), strict=True)),
        key=lambda each: -each["size"],
    )
    return {"scale": effects.scale, "rows": len(sample), "features": features}


def direction_warnings(
    effects: Effects,
    data: TrainingData,
    monotony: dict[str, Monotony],
    dropped: Collection[str],
    checked: Collection[str],
) -> list[Notice]:
    """Of features whose effect runs against what they show alone, or was `dropped` for that.

    `monotony` is a scorecard's. An ensemble has `checked` some itself, by a more exact test.
    """

    def warning(name: str, effect: NDArray) -> Notice | None:
        held = monotony.get(name)
        if held and held[:2] == ("free", "fit") and effect.any():
            return notice("free_direction", name)
        evidence = _evidence_of_risk(data, name)
        alone, opposite = ("more", "less") if evidence > 0 else ("less", "more")
        shown = {
            "alone": alone,
            "rises": "is higher" if data.types[name] == "number" else "is true",
        }
        if name in dropped:
            return notice("reversed_effect", name, **shown)
        if abs(evidence) <= CLEAR_EVIDENCE or name in checked:
            return None
        if held and held[:2] == ("decreasing" if evidence > 0 else "increasing", "user"):
            return notice("against_evidence.monotone", name, direction=held.direction, **shown)
        if held and held.overrules_fit and held.chosen_by == "evidence":
            return notice("held_direction", name, direction=held.direction, **shown)
        if evidence * _trend(ordered_values(effects.sample, name), effect) < 0:
            return notice("against_evidence", name, opposite=opposite, **shown)
        return None

    found = (warning(name, effect) for name, effect in effects.by_feature.items())
    return [each for each in found if each]


def riskier_side(data: TrainingData, name: str) -> int:
    """1 if high values alone clearly go with more defaults, -1 if low ones do, and else 0."""
    evidence = _evidence_of_risk(data, name)
    return int(np.sign(evidence)) if abs(evidence) > CLEAR_EVIDENCE else 0


def _evidence_of_risk(data: TrainingData, name: str) -> float:
    """In standard errors. It is positive if high values alone go with more defaults."""
    return -rank_evidence(ordered_values(data, name), data.good, data.counts)


def _trend(values: NDArray, effect: NDArray) -> float:
    """1 if the effect clearly rises with the values, -1 if it clearly falls, and else 0."""
    values, effect = values[~np.isnan(values)], effect[~np.isnan(values)]
    if len(np.unique(values)) < 2 or effect.std() < MIN_SPREAD:
        return 0
    correlation = np.corrcoef(np.searchsorted(np.sort(values), values), effect)[0, 1]
    return np.sign(correlation) * (abs(correlation) > MIN_CORRELATION)
