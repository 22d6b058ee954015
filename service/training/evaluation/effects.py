"""How far each feature moves the served model, by the method that gives a decision its reasons."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard import CLEAR_EVIDENCE, Monotony, ordered_values, rank_evidence
from service.core.formatting import quote
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.evidence import FeatureEffect, FeatureEffects
from service.training.evaluation.value_groups import group_by_value

SAMPLE_ROWS = 2000
MAX_BANDS = 8
RANGES = 6
# An effect has a direction if it follows its feature's rank so closely, and varies so much.
MIN_CORRELATION = 0.5
MIN_SPREAD = 0.02


class SampleEffects(NamedTuple):
    """For each row of the sample, against the average applicant, and positive for more risk."""

    sample: TrainingData
    by_feature: dict[str, NDArray]
    scale: Literal["log_odds", "score"]


def effects_of(
    version: Artefact, reference: NDArray | None, data: TrainingData, seed: int
) -> SampleEffects:
    """`reference` is a kernel's. A feature that a scorecard dropped has an effect of 0."""
    scorer = version.scorer
    sample = data.sample(SAMPLE_ROWS, seed)
    explainer = scorer.explainer(reference, version.rule.by_sign)
    effects = -explainer.feature_effects(scorer.rows(sample.columns))
    effects -= sample.counts @ effects / sample.counts.sum()
    by_feature = dict.fromkeys(sorted(sample.types), np.zeros(len(sample)))
    by_feature |= dict(zip(scorer.required_inputs, effects.T, strict=True))
    return SampleEffects(sample, by_feature, explainer.scale)


def describe_effects(effects: SampleEffects) -> FeatureEffects:
    """Strongest first."""
    sample = effects.sample
    features = [_describe(name, effect, sample) for name, effect in effects.by_feature.items()]
    features.sort(key=lambda feature: -feature["size"])
    return {"scale": effects.scale, "rows": len(sample), "features": features}


def _describe(name: str, effect: NDArray, sample: TrainingData) -> FeatureEffect:
    groups = []
    if effect.any():
        codes = sample.special.get(name, [])
        groups = group_by_value(sample.columns[name], sample.types[name], MAX_BANDS, RANGES, codes)
    return {
        "feature": name,
        "size": sample.mean(np.abs(effect)),
        "bands": [
            {"value": label, "rows": int(rows.sum()), "effect": sample.mean(effect, rows)}
            for label, rows, _ in groups
        ],
    }


def direction_warnings(
    effects: SampleEffects,
    data: TrainingData,
    monotony: dict[str, Monotony],
    dropped: Collection[str],
    checked: Collection[str],
) -> list[Notice]:
    """Warn of features whose effect runs against what they show alone, or was `dropped` for that.

    `monotony` is a scorecard's. An ensemble has `checked` some itself, by a more exact test.
    """
    warnings = []
    for name in effects.by_feature:
        held = monotony.get(name)
        if held and _was_freed_by_fit(held) and effects.by_feature[name].any():
            warnings.append(notice("free_direction", name))
            continue
        evidence = _evidence_of_risk(data, name)
        if name in dropped:
            warnings.append(notice("reversed_effect", name, **_words(data, name, evidence)))
        elif abs(evidence) > CLEAR_EVIDENCE and name not in checked:
            warnings += _against_evidence(effects, name, evidence, held)
    return warnings


def _was_freed_by_fit(held: Monotony) -> bool:
    return held.direction == "free" and held.chosen_by == "fit"


def _against_evidence(
    effects: SampleEffects, name: str, evidence: float, held: Monotony | None
) -> list[Notice]:
    """At most one warning, for a feature whose `evidence` of risk is clear."""
    words = _words(effects.sample, name, evidence)
    contrary = "decreasing" if evidence > 0 else "increasing"
    if held and held.chosen_by == "user" and held.direction == contrary:
        return [notice("against_evidence.monotone", name, direction=held.direction, **words)]
    if held and held.chosen_by == "evidence" and held.overrules_fit:
        return [notice("held_direction", name, direction=held.direction, **words)]
    if evidence * _trend(ordered_values(effects.sample, name), effects.by_feature[name]) < 0:
        opposite = "less" if evidence > 0 else "more"
        return [notice("against_evidence", name, opposite=opposite, **words)]
    return []


def _words(data: TrainingData, name: str, evidence: float) -> dict[str, str]:
    """The parameters with which a warning says what the feature shows alone."""
    return {
        "alone": "more" if evidence > 0 else "less",
        "rises": _rising(data, name),
    }


def _rising(data: TrainingData, name: str) -> str:
    if name in data.orders:
        return f"is nearer to {quote(data.orders[name][-1])}"
    return "is higher" if data.types[name] == "number" else "is true"


def riskier_side(data: TrainingData, name: str) -> int:
    """1 if high values alone clearly go with more defaults, -1 if low ones do, and else 0."""
    evidence = _evidence_of_risk(data, name)
    return int(np.sign(evidence)) if abs(evidence) > CLEAR_EVIDENCE else 0


def _evidence_of_risk(data: TrainingData, name: str) -> float:
    """In standard errors. It is positive if high values alone go with more defaults."""
    return -rank_evidence(ordered_values(data, name), data.good, data.counts)


def _trend(values: NDArray, effect: NDArray) -> float:
    """1 if the effect clearly rises with the values, -1 if it clearly falls, and else 0."""
    is_present = ~np.isnan(values)
    values = values[is_present]
    effect = effect[is_present]
    if len(np.unique(values)) < 2 or effect.std() < MIN_SPREAD:
        return 0
    correlation = np.corrcoef(np.searchsorted(np.sort(values), values), effect)[0, 1]
    return np.sign(correlation) * (abs(correlation) > MIN_CORRELATION)
