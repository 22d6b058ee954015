"""The part of the manifest that gives the score: one SVM, an ensemble or a scorecard."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cssvm.scoring import (
    Axis,
    Effects,
    Ensemble,
    FittedModel,
    Line,
    PartInputs,
    Scorecard,
    Svm,
    Term,
    kind_of,
)

Stored = dict[str, Any]


class _Codec(NamedTuple):
    write: Callable[[Any], Stored]
    read: Callable[[Stored], FittedModel]


def write_model(model: FittedModel) -> Stored:
    return _CODECS[model.kind.name].write(model)


def read_model(stored: Stored) -> FittedModel:
    return _CODECS[kind_of(stored["kernel"]).name].read(stored)


def _write_svm(svm: Svm) -> Stored:
    return {
        "kernel": svm.kernel,
        "gamma": svm.gamma,
        "degree": svm.degree,
        "coef0": svm.coef0,
        "vectors": svm.vectors,
        "weights": svm.weights,
        "intercept": svm.intercept,
        "scales": svm.scales,
        "slopes": svm.slopes,
        "lines": [[line.column, line.knots, line.values] for line in svm.lines],
    }


def _read_svm(stored: Stored) -> Svm:
    return Svm(
        kernel=stored["kernel"],
        gamma=stored["gamma"],
        degree=stored["degree"],
        coef0=stored["coef0"],
        vectors=stored["vectors"],
        weights=stored["weights"],
        intercept=stored["intercept"],
        scales=stored["scales"],
        slopes=stored["slopes"],
        lines=[Line(column, knots, values) for column, knots, values in stored["lines"]],
    )


def _write_ensemble(ensemble: Ensemble) -> Stored:
    inputs = ensemble.inputs
    effects = inputs.effects
    return {
        "kernel": "ensemble",
        "columns": inputs.columns.tolist(),
        "starts": inputs.starts.tolist(),
        "slopes": effects.slopes,
        "lines": [[column, *line.tolist()] for column, line in effects.lines.items()],
        "constant": effects.constant,
        "parts": [[name, _write_svm(part)] for name, part in ensemble.parts.items()],
    }


def _read_ensemble(stored: Stored) -> Ensemble:
    lines = {column: np.array(line) for column, *line in stored["lines"]}
    effects = Effects(stored["slopes"], lines, stored["constant"])
    inputs = PartInputs(np.array(stored["columns"]), np.array(stored["starts"]), effects)
    return Ensemble(inputs, {name: _read_svm(part) for name, part in stored["parts"]})


def _write_scorecard(card: Scorecard) -> Stored:
    """Its tables are in the manifest itself, where a validator can read them."""
    return {
        "kernel": "scorecard",
        "base_points": card.base_points,
        "terms": [_write_term(term) for term in card.terms],
        "origin": card.origin,
        "scale": card.scale,
        "reference": sorted(card.reference.items()),
    }


def _read_scorecard(stored: Stored) -> Scorecard:
    return Scorecard(
        base_points=stored["base_points"],
        terms=[_read_term(term) for term in stored["terms"]],
        origin=stored["origin"],
        scale=stored["scale"],
        reference=dict(stored["reference"]),
    )


def _write_term(term: Term) -> Stored:
    return {
        "axes": [
            {"feature": axis.feature, "type": axis.type, "knots": axis.knots, "groups": axis.groups}
            for axis in term.axes
        ],
        "points": term.points.tolist(),
        "credited": None
        if term.first_feature_points is None
        else term.first_feature_points.tolist(),
    }


def _read_term(stored: Stored) -> Term:
    axes = [
        Axis(axis["feature"], axis["type"], axis["knots"], axis["groups"])
        for axis in stored["axes"]
    ]
    credited = stored["credited"]
    return Term(axes, np.array(stored["points"]), credited and np.array(credited))


# By the name of the model's kind.
_CODECS = {
    "svm": _Codec(_write_svm, _read_svm),
    "ensemble": _Codec(_write_ensemble, _read_ensemble),
    "scorecard": _Codec(_write_scorecard, _read_scorecard),
}
