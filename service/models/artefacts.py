"""The stored form of a version: a zip of a JSON manifest and NumPy arrays, with no pickle.

The manifest's keys are the fields of a `Scorer`'s parts and of a `DecisionRule`, so those are
released.
"""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import Band, DecisionRule, Referral
from cssvm.scoring import (
    Attribution,
    Calibration,
    Category,
    CostModel,
    Encoder,
    Number,
    Scorer,
    Svm,
    typical_reference,
)
from service.domain.errors import Unavailable
from service.domain.formulas import CostFormula
from service.domain.values import FeatureType
from service.models.profiles import Bins, Profile

FORMAT = 3
MANIFEST = "manifest.json"
FEATURE_CLASSES: dict[str, type[Number] | type[Category]] = {"number": Number, "category": Category}

# From an application or a formula, or from the cost regression.
CostKind = Literal["stated", "estimated"]


@dataclass(frozen=True)
class Artefact:
    """Everything that a decision depends on, apart from the application."""

    scorer: Scorer
    rule: DecisionRule
    cost_formula: dict[str, str] | None
    # The types of the formula's inputs, which need not be features of the SVM.
    formula_inputs: dict[str, FeatureType]
    # Names that an application may carry although the SVM does not use them.
    unused: list[str]
    # The columns in which the training files kept our fields, where they had other names.
    mapped: dict[str, str]
    # The kind of costs that the rule's limits were set with, if they depend on costs.
    limit_costs: CostKind | None = None
    # What reasons call the features, and the encoded applicant whom they compare with.
    labels: dict[str, str] = field(default_factory=dict)
    reference: NDArray | None = None
    profile: Profile | None = None

    @cached_property
    def attribution(self) -> Attribution:
        stored = self.reference
        reference = typical_reference(self.scorer.encoder) if stored is None else stored
        return Attribution(self.scorer, reference, self.rule.by_sign)

    @cached_property
    def usual_costs(self) -> NDArray:
        """The four of a typical application, as one row."""
        return self.scorer.assess(typical_reference(self.scorer.encoder)[None]).estimated_costs

    @cached_property
    def usual_ranges(self) -> dict[str, tuple[float, float]]:
        """Of each number: its range in training, and as far again on either side."""
        numbers = (each for each in self.scorer.encoder.features if isinstance(each, Number))
        ends = {each.name: (each.knots[0], each.knots[-1]) for each in numbers}
        return {name: (2 * low - high, 2 * high - low) for name, (low, high) in ends.items()}

    @cached_property
    def formula(self) -> CostFormula | None:
        return CostFormula(**self.cost_formula) if self.cost_formula else None


def pack(artefact: Artefact) -> bytes:
    """The same model always gives the same bytes."""
    scorer, files = artefact.scorer, dict[str, bytes]()

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name, content = f"{len(files)}.npy", io.BytesIO()
        np.save(content, array, allow_pickle=False)
        files[name] = content.getvalue()
        return {"$array": name}

    manifest = {
        "format": FORMAT,
        "features": [{"type": each.type, **asdict(each)} for each in scorer.encoder.features],
        "svm": asdict(scorer.svm),
        "cost_model": asdict(scorer.cost_model),
        "calibration": asdict(scorer.calibration),
        "rule": asdict(artefact.rule),
        "cost_formula": artefact.cost_formula,
        "formula_inputs": sorted(artefact.formula_inputs.items()),
        "unused": artefact.unused,
        "mapped": artefact.mapped,
        "limit_costs": artefact.limit_costs,
        "labels": sorted(artefact.labels.items()),
        "reference": artefact.reference,
        "profile": artefact.profile and asdict(artefact.profile),
    }
    files[MANIFEST] = json.dumps(manifest, default=set_aside, allow_nan=False).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def unpack(data: bytes) -> Artefact:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:

        def restore(entry: dict[str, Any]) -> Any:
            if "$array" in entry:
                return np.load(io.BytesIO(archive.read(entry["$array"])), allow_pickle=False)
            return entry

        manifest = json.loads(archive.read(MANIFEST), object_hook=restore)
    if manifest["format"] > FORMAT:
        raise Unavailable(f"This version has the newer format {manifest['format']}; upgrade cssvm.")
    scorer = Scorer(
        Encoder([FEATURE_CLASSES[each.pop("type")](**each) for each in manifest["features"]]),
        Svm(**manifest["svm"]),
        CostModel(**manifest["cost_model"]),
        Calibration(**manifest["calibration"]),
    )
    return Artefact(
        scorer,
        _rule(manifest["rule"]),
        manifest["cost_formula"],
        dict(manifest["formula_inputs"]),
        manifest["unused"],
        manifest["mapped"],
        manifest.get("limit_costs"),
        dict(manifest.get("labels", [])),
        manifest.get("reference"),
        _profile(manifest.get("profile")),
    )


def _profile(stored: dict[str, Any] | None) -> Profile | None:
    if stored is None:
        return None
    return Profile(Bins(**stored["score"]), [Bins(**each) for each in stored["features"]])


def _rule(stored: str | dict[str, Any]) -> DecisionRule:
    if isinstance(stored, str):  # formats 1 and 2
        return DecisionRule(by_sign=stored == "svm_sign")
    referral, band = stored["referral"], stored["band"]
    return DecisionRule(
        stored["by_sign"],
        referral and Referral(**referral),
        tuple(stored["surcharges"]),
        band and Band(**band),
    )
