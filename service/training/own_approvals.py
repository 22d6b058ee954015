"""Finding the rows of a data set that are there because the model approved them.

A row's id must have an approval, by the model or by a reviewer. That is not enough, since ids
collide, and since a lender may send its history through /predict. So three more things must hold:

1. The approval was of the same application, to judge by its features.
2. The data set did not hold the loan's outcome before the approval.
3. The applicants whom the model declined at about that time did not get loans too.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection, case, exists, func, select

from service.core.application import ENDED
from service.core.fields import trimmed
from service.core.input_rules import InputRule
from service.core.iteration import chunks
from service.core.values import Value
from service.data.application_ids import with_padded
from service.data.compact_features import FEATURES, ITS_FEATURE_NAMES, named_features
from service.data.reading.frames import features_of
from service.data.snapshots import Snapshot
from service.decisions.rows import APPLICATION
from service.decisions.store import FINAL_DECISION, unindexed
from service.platform.db.engine import prefer_indexes
from service.platform.db.tables import applications, decisions, imports, trimmed_id

# Those with the most distinct values are compared, since strangers rarely share them.
FEATURES_COMPARED = 5
# A servicing file may round a number.
NUMBER_TOLERANCE = 0.01
# How many declines on each side of an approval show whether declines were heeded.
DECLINES_EACH_SIDE = 10


class _Decision(NamedTuple):
    # Its trimmed application id.
    key: str
    row_id: int
    created_at: datetime
    # The model's own action.
    action: str
    # By the model, or by the latest review.
    approves: bool


class _Rows:
    """A data set's rows, by their trimmed ids."""

    def __init__(self, frame: pl.DataFrame, rules: Mapping[str, InputRule]) -> None:
        self.index = {trimmed(key): row for row, key in enumerate(frame["application_id"])}
        self._outcomes = frame["outcome"]
        self._rules = rules
        features = features_of(frame)
        most_distinct_first = sorted(features, key=lambda name: -features[name].n_unique())
        self._features = {name: features[name] for name in most_distinct_first}

    def outcome(self, key: str) -> str | None:
        return self._outcomes[self.index[key]]

    def holds(self, key: str, sent: Mapping[str, Value]) -> bool:
        """Whether the id's row is the application that was sent. A few values may have changed."""
        matches = list(islice(self._matches(self.index[key], sent), FEATURES_COMPARED))
        return 2 * sum(matches) > len(matches)

    def _matches(self, row: int, sent: Mapping[str, Value]) -> Iterator[bool]:
        for name, column in self._features.items():
            stored = column[row]
            if stored is not None and sent.get(name) is not None:
                yield _is_same_value(stored, sent[name], self._rules[name])


def _is_same_value(stored: str | float, sent: Value, rule: InputRule) -> bool:
    try:
        value, _ = rule.read(sent)
    except ValueError:
        return False
    if isinstance(stored, str):
        return stored.casefold() == str(value).casefold()
    return isinstance(value, int | float) and math.isclose(stored, value, rel_tol=NUMBER_TOLERANCE)


def find_own_approvals(
    connection: Connection, model: str, snapshot: Snapshot, frame: pl.DataFrame
) -> NDArray:
    """Their places in the data set, from 1. `frame` has all the snapshot's rows."""
    none = np.zeros(0, int)
    if not connection.scalar(select(exists().where(decisions.c.model == model))):
        return none
    rows = _Rows(frame, snapshot.summary.rules)
    matching = list(_matching_decisions(connection, model, rows))
    held = {found.key for found in matching}
    ended_since = _ended_since(connection, snapshot, rows, held)

    def is_of_history(found: _Decision) -> bool:
        return found.key in ended_since and ended_since[found.key] <= found.created_at

    approvals = {
        found.key: found.row_id for found in matching if found.approves and not is_of_history(found)
    }
    if not approvals:
        return none

    # An applicant who was declined, and then approved on other terms, tells nothing either way.
    approved_by_model = {found.key for found in matching if found.action == "approve"}
    overruled = [
        found.row_id
        for found in matching
        if found.action == "decline"
        and found.key not in approved_by_model
        and not is_of_history(found)
        and rows.outcome(found.key) in ENDED
    ]
    turned_away = _turned_away(connection, model, held)
    is_own = _were_declines_heeded(list(approvals.values()), turned_away, overruled)
    places = np.array([rows.index[key] + 1 for key in approvals])
    return np.sort(places[is_own])


def _matching_decisions(connection: Connection, model: str, rows: _Rows) -> Iterator[_Decision]:
    """The model's decisions on the applications that the data set holds."""
    prefer_indexes(connection)
    columns = decisions.c["application_id", "id", "created_at", "decision"]
    query = select(*columns, FINAL_DECISION.label("final_decision"), APPLICATION.label("sent"))
    query = query.where(unindexed(decisions.c.model) == model).order_by(decisions.c.id + 0)
    for ids in chunks(with_padded(connection, decisions, rows.index)):
        found = connection.execute(query.where(decisions.c.application_id.in_(ids)))
        for row in found:
            key = trimmed(row.application_id)
            if row.sent and rows.holds(key, row.sent["features"]):
                approves = row.final_decision == "approve"
                yield _Decision(key, row.id, row.created_at, row.decision, approves)


def _ended_since(
    connection: Connection, snapshot: Snapshot, rows: _Rows, keys: Collection[str]
) -> dict[str, datetime]:
    """When the data set first held an outcome of each of these applications, if it ever did."""
    published = select(imports.c.id, imports.c.created_at).where(
        imports.c.dataset_id == snapshot.dataset_id, imports.c.sequence <= snapshot.sequence
    )
    stored_at = dict(connection.execute(published).all())
    query = select(*applications.c["application_id", "import_id"], FEATURES, ITS_FEATURE_NAMES)
    query = query.where(applications.c.outcome.in_(ENDED))
    since: dict[str, datetime] = {}
    for ids in chunks(with_padded(connection, applications, keys)):
        revisions = connection.execute(query.where(applications.c.application_id.in_(ids)))
        for revision in revisions:
            key = trimmed(revision.application_id)
            moment = stored_at.get(revision.import_id)
            is_earlier = moment and (key not in since or moment < since[key])
            if is_earlier and rows.holds(key, named_features(revision)):
                since[key] = stored_at[revision.import_id]
    return since


def _turned_away(connection: Connection, model: str, held: Collection[str]) -> list[int]:
    """The row ids of the model's declines of applicants whom the data set lacks."""
    query = select(*decisions.c["id", "application_id"])
    query = query.where(decisions.c.model == model, decisions.c.decision == "decline")
    declines = connection.execute(query.execution_options(yield_per=10_000))
    return [row_id for row_id, key in declines if trimmed(key) not in held]


def _were_declines_heeded(
    approvals: list[int], turned_away: list[int], overruled: list[int]
) -> NDArray:
    """For each approval: whether at most half of the declines around it in the log became loans."""
    declines = np.array(sorted(turned_away + overruled), int)
    overruled_before = np.concatenate([[0], np.isin(declines, overruled).cumsum()])
    middle = np.searchsorted(declines, approvals)
    low = np.maximum(middle - DECLINES_EACH_SIDE, 0)
    high = np.minimum(middle + DECLINES_EACH_SIDE, len(declines))
    return 2 * (overruled_before[high] - overruled_before[low]) <= high - low


def declined_share(connection: Connection, model: str) -> float:
    """The share of its applicants whom it only ever declined. A review has the last word."""
    was_declined = func.min(case((FINAL_DECISION == "decline", 1.0), else_=0.0)).label("declined")
    applicants = select(was_declined).where(decisions.c.model == model)
    by_applicant = applicants.group_by(trimmed_id(decisions)).subquery()
    return float(connection.scalar(select(func.avg(by_applicant.c.declined))) or 0)
