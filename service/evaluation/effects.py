"""How far each feature moves the served model, by the method that gives a decision its reasons."""

from typing import Any

import numpy as np

from cssvm.scoring import Attribution
from service.domain.training_data import TrainingData
from service.evaluation.value_groups import group_by_value

ROWS = 1000
DESCRIBED = 12
MAX_BANDS = 8
RANGES = 6


def feature_effects(attribution: Attribution, fitted: TrainingData, seed: int) -> dict[str, Any]:
    """Strongest first. An effect is against the average applicant, and positive for more risk."""
    sample, scorer = fitted.sample(ROWS, seed), attribution.scorer
    X = scorer.encoder.encode(sample.columns)
    by_column = -attribution.effects(X, scorer.svm.score(X))
    effects = np.add.reduceat(by_column, scorer.encoder.starts[:-1], axis=1)
    effects -= effects.mean(axis=0)
    sizes, features = np.abs(effects).mean(axis=0), []
    for rank, place in enumerate(np.argsort(-sizes, kind="stable")):
        feature = scorer.encoder.features[place]
        column = sample.columns[feature.name]
        groups = group_by_value(column, feature.type, MAX_BANDS, RANGES) if rank < DESCRIBED else []
        by_value = [
            {"value": label, "rows": int(rows.sum()), "effect": float(effects[rows, place].mean())}
            for label, rows in groups
        ]
        features.append({"feature": feature.name, "size": float(sizes[place]), "bands": by_value})
    scale = "score" if attribution.by_sign else "log_odds"
    return {"scale": scale, "rows": len(sample), "features": features}
