"""A new step of the engine holds for new versions, and leaves stored ones alone."""

import numpy as np
import pytest

from cssvm.limits import POSITIVE, REFER
from service.core.errors import Unavailable
from service.decisions.engine import Inputs, decide
from service.decisions.reasons import given_reason
from service.decisions.restrictions import RESTRICTING_STEPS, Restriction
from service.models.manifest import pack, unpack
from service.training.evaluation.actions import under_policy
from tests.service.support import book, training_data_of
from tests.service.test_stored_databases import STORED


def refer_all(rows):
    reason = given_reason("policy", None, "Everybody is looked at.", "everybody")
    return Restriction(np.full(len(rows.cases), REFER), lambda row: [reason])


def test_a_step_holds_only_for_versions_made_after_it(monkeypatch):
    data = training_data_of(book(50))
    inputs = Inputs(data.columns, data.policy_rows, data.costs)
    old = unpack(pack(under_policy(unpack((STORED / "format-1-rbf.zip").read_bytes()), data)))
    before = decide(old, inputs).actions
    approved = np.flatnonzero(before == POSITIVE)
    assert len(approved)

    monkeypatch.setitem(RESTRICTING_STEPS, "everybody", refer_all)
    new = unpack(pack(under_policy(old, data)))
    assert decide(old, inputs).actions.tolist() == before.tolist()
    decisions = decide(new, inputs, "reasons")
    assert (decisions.actions[approved] == REFER).all()
    assert decisions.decided_by[approved[0]] == "everybody"
    assert [reason["code"] for reason in decisions.reasons[approved[0]]] == ["everybody"]

    monkeypatch.undo()
    with pytest.raises(Unavailable, match="upgrade cssvm"):
        decide(new, inputs)
