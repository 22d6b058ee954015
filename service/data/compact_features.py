"""Giving a stored application's features their names back.

A row that has all of its import's features holds only their values, as a JSON array. The import
holds their names once, in `feature_names`. Any other row holds a JSON object: one that leaves a
feature out, one that was erased, or one that an earlier release stored.
"""

import json
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Row, Text, cast, select

from service.platform.db.tables import applications, imports

# Both stay text, which is far quicker to pass on than parsed JSON.
FEATURES = cast(applications.c.features, Text).label("features")
FEATURE_NAMES = cast(imports.c.feature_names, Text).label("feature_names")
# For a query of applications that may be of several imports.
ITS_FEATURE_NAMES = (
    select(FEATURE_NAMES)
    .where(imports.c.id == applications.c.import_id)
    .scalar_subquery()
    .label("feature_names")
)

_split_values = msgspec.json.Decoder(tuple[msgspec.Raw, ...]).decode


def with_names(features: str, feature_names: str) -> str:
    """The text of the JSON object. Each value keeps the spelling in which it was stored."""
    if not features.startswith("["):
        return features
    return (_template(feature_names) % _split_values(features)).decode()


def named_features(row: Row) -> dict[str, Any]:
    """Of a row that has FEATURES and ITS_FEATURE_NAMES."""
    return json.loads(with_names(row.features, row.feature_names))


@lru_cache(maxsize=64)
def _template(feature_names: str) -> bytes:
    """The object, with a placeholder for each value."""
    keys = (json.dumps(name).replace("%", "%%") for name in json.loads(feature_names))
    members = ",".join(f"{key}:%b" for key in keys)
    return f"{{{members}}}".encode()
