"""What a model takes and gives, and whether it can decide."""

from typing import Any

from sqlalchemy import Connection, select

from service.core.values import FeatureType
from service.decisions.inference.translation import COSTS, FIELDS, OUTPUTS, input_name
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.models.serving import find_serving
from service.models.versions import IS_RETIRED
from service.platform.context import Context
from service.platform.db.tables import versions

OPTIONAL_INPUTS = dict.fromkeys(FIELDS, "BYTES") | dict.fromkeys(COSTS, "FP64")


def deciding_artefacts(
    context: Context, registry: Registry, name: str, version: int | None, dry_run: bool
) -> list[Artefact]:
    """The named version's, or else the live one's and its challenger's. Raises as /predict does."""
    governed = context.settings.governed
    with context.database.read() as connection:
        serving = find_serving(connection, name, version, dry_run, governed)
    return list(registry.load_all(serving).values())


def model_metadata(
    context: Context, registry: Registry, name: str, version: int | None
) -> dict[str, Any]:
    artefacts = deciding_artefacts(context, registry, name, version, dry_run=True)
    with context.database.read() as connection:
        numbers = _versions_not_retired(connection, name)
    return {
        "name": name,
        "versions": list(map(str, numbers)),
        "platform": "cssvm",
        "inputs": _inputs(artefacts),
        "outputs": _outputs(artefacts),
    }


def _versions_not_retired(connection: Connection, name: str) -> list[int]:
    query = select(versions.c.version).where(versions.c.model == name, ~IS_RETIRED)
    return list(connection.scalars(query.order_by(versions.c.version)))


def _inputs(artefacts: list[Artefact]) -> list[dict[str, Any]]:
    """The features that any of the versions reads, and then the inputs that are no features."""
    types: dict[str, FeatureType | None] = {}
    for artefact in reversed(artefacts):  # where they differ, the live version's type holds
        own = {**artefact.derived.types, **artefact.overlay.types, **artefact.overlay.offers.types}
        own |= artefact.formula_inputs | artefact.scorer.encoder.types
        types |= {name: own[name] for name in artefact.names_to_ask_for}
    features = [
        _tensor(input_name(name), "FP64" if types[name] == "number" else "BYTES")
        for name in sorted(types)
    ]
    others = [_tensor(name, kind) | {"optional": True} for name, kind in OPTIONAL_INPUTS.items()]
    return features + others


def _outputs(artefacts: list[Artefact]) -> list[dict[str, Any]]:
    applies = {
        "points": any(artefact.scorer.kind.has_points for artefact in artefacts),
        "risk_grade": any(artefact.overlay.grades for artefact in artefacts),
        "offers": any(artefact.overlay.offers for artefact in artefacts),
    }
    return [_tensor(name, kind) for name, kind in OUTPUTS.items() if applies.get(name, True)]


def _tensor(name: str, datatype: str) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1]}
