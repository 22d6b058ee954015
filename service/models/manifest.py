"""The stored form of an artefact: a zip of manifest.json and NumPy arrays, with no pickle.

Every key is spelled out, here, in `stored_svms` or in `InputRule`, so renaming a field cannot
change the format.

Format 2 added the SVM's scales, slopes and lines, and the calibration's knots and bends.
Format 3 made the rule an object, and added limit_costs, labels, reference and profile.
Format 4 added input_rules.
Format 5 added scorecards, special values and reason_codes.
Format 6 added the overlay: a policy's rules and adjustments.
Format 7 added ensembles and the Laplace kernel.
Format 8 added ratio_model, without_effect and training_range, and to the overlay its spellings,
refers_out_of_range and each rule's if_unknown.
"""

import io
import json
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cssvm.limits import Band, DecisionRule, Referral
from cssvm.scoring import (
    Calibration,
    Category,
    CostModel,
    Encoder,
    Number,
    Scorer,
    UnknownKernel,
)
from service.core.errors import Unavailable
from service.core.input_rules import InputRule
from service.core.overlay import Overlay, OverlayRule
from service.core.spellings import Spellings
from service.models.artefacts import Artefact, CodedReason
from service.models.profiles import Bins, Profile
from service.models.stored_svms import Stored, read_model, write_model
from service.models.training_range import TrainingRange

FORMAT = 8
# From this format on, a version has spellings, and was judged for blockers and reversed effects.
FIRST_SAFE_FORMAT = 8
MANIFEST = "manifest.json"


def pack(artefact: Artefact) -> bytes:
    """The same model always gives the same bytes."""
    files: dict[str, bytes] = {}

    def store_array(array: np.ndarray) -> dict[str, str]:
        name, content = f"{len(files)}.npy", io.BytesIO()
        np.save(content, array, allow_pickle=False)
        files[name] = content.getvalue()
        return {"$array": name}

    manifest = _write_artefact(artefact)
    files[MANIFEST] = json.dumps(manifest, default=store_array, allow_nan=False).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def unpack(data: bytes) -> Artefact:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:

        def load_array(entry: Stored) -> Any:
            if "$array" in entry:
                return np.load(io.BytesIO(archive.read(entry["$array"])), allow_pickle=False)
            return entry

        manifest = json.loads(archive.read(MANIFEST), object_hook=load_array)
    if manifest["format"] > FORMAT:
        raise Unavailable(f"This version has the newer format {manifest['format']}; upgrade cssvm.")
    try:
        return _read_artefact(manifest)
    except UnknownKernel:
        kernel = manifest["svm"]["kernel"]
        raise Unavailable(
            f"This version has the unknown kernel {kernel!r}; upgrade cssvm."
        ) from None


def _write_artefact(artefact: Artefact) -> Stored:
    scorer, profile = artefact.scorer, artefact.profile
    return {
        "format": FORMAT,
        "features": [_write_feature(each) for each in scorer.encoder.features],
        "svm": write_model(scorer.svm),
        "cost_model": _write_cost_model(scorer.cost_model),
        "ratio_model": scorer.ratio_model and _write_cost_model(scorer.ratio_model),
        "calibration": _write_calibration(scorer.calibration),
        "rule": _write_rule(artefact.rule),
        "cost_formula": artefact.cost_formula,
        # What is kept by feature is a list, or a feature named "$array" would pass for an array.
        "formula_inputs": sorted(artefact.formula_inputs.items()),
        "unused": artefact.unused,
        "mapped": artefact.mapped,
        "limit_costs": artefact.limit_costs,
        "labels": sorted(artefact.labels.items()),
        "reference": artefact.reference,
        "profile": profile and _write_profile(profile),
        "input_rules": [
            [n, r.type, r.to_stored()] for n, r in sorted(artefact.input_rules.items())
        ],
        "special_values": [
            [n, sorted(m.items())] for n, m in sorted(artefact.special_values.items())
        ],
        "reason_codes": [[name, *each] for name, each in sorted(artefact.reason_codes.items())],
        "overlay": _write_overlay(artefact.overlay),
        "without_effect": artefact.without_effect,
        "training_range": {
            "most_missing": artefact.training_range.most_missing,
            "has_zero_loss": artefact.training_range.has_zero_loss,
        },
    }


def _read_artefact(stored: Stored) -> Artefact:
    profile = stored.get("profile")
    ratio_model = stored.get("ratio_model")
    seen = stored.get("training_range")
    artefact = Artefact(
        scorer=Scorer(
            encoder=Encoder([_read_feature(each) for each in stored["features"]]),
            svm=read_model(stored["svm"]),
            cost_model=_read_cost_model(stored["cost_model"]),
            calibration=_read_calibration(stored["calibration"]),
            ratio_model=ratio_model and _read_cost_model(ratio_model),
        ),
        rule=_read_rule(stored["rule"]),
        cost_formula=stored["cost_formula"],
        formula_inputs=dict(stored["formula_inputs"]),
        unused=stored["unused"],
        mapped=stored["mapped"],
        limit_costs=stored.get("limit_costs"),
        labels=dict(stored.get("labels", [])),
        reference=stored.get("reference"),
        profile=profile and _read_profile(profile),
        input_rules={
            n: InputRule.from_stored(kind, r) for n, kind, r in stored.get("input_rules", [])
        },
        special_values={name: dict(each) for name, each in stored.get("special_values", [])},
        reason_codes={name: CodedReason(*each) for name, *each in stored.get("reason_codes", [])},
        overlay=_read_overlay(stored["overlay"]) if "overlay" in stored else Overlay(),
        without_effect=stored.get("without_effect", []),
        stored_range=seen and TrainingRange(seen["most_missing"], seen["has_zero_loss"]),
    )
    return artefact if stored["format"] >= FIRST_SAFE_FORMAT else _with_spellings(artefact)


def _with_spellings(artefact: Artefact) -> Artefact:
    """An earlier format tells the levels of the model's features, and which others are booleans."""
    levels: dict[str, Iterable[str | None]] = {
        name: rule.booleans for name, rule in artefact.input_rules.items() if rule.booleans
    }
    for feature in artefact.scorer.encoder.features:
        if isinstance(feature, Category):
            levels[feature.name] = [*feature.levels, *feature.rare]
    return replace(artefact, overlay=artefact.overlay.with_spellings(levels, artefact.formula))


def _write_feature(feature: Number | Category) -> Stored:
    if isinstance(feature, Category):
        return {
            "type": "category",
            "name": feature.name,
            "levels": feature.levels,
            "rare": feature.rare,
        }
    return {
        "type": "number",
        "name": feature.name,
        "knots": feature.knots,
        "ranks": feature.ranks,
        "flags_missing": feature.flags_missing,
        "special": feature.special,
        "unseen_special": feature.unseen_special,
    }


def _read_feature(stored: Stored) -> Number | Category:
    if stored["type"] == "category":
        return Category(stored["name"], stored["levels"], stored["rare"])
    return Number(
        stored["name"],
        stored["knots"],
        stored["ranks"],
        stored["flags_missing"],
        stored.get("special", []),
        stored.get("unseen_special", []),
    )


def _write_cost_model(model: CostModel) -> Stored:
    return {
        "bent_columns": model.bent_columns,
        "knots": model.knots,
        "coefficients": model.coefficients,
        "intercepts": model.intercepts,
        "lowest": model.lowest,
        "highest": model.highest,
        "declining": model.declining,
    }


def _read_cost_model(stored: Stored) -> CostModel:
    return CostModel(
        bent_columns=stored["bent_columns"],
        knots=stored["knots"],
        coefficients=stored["coefficients"],
        intercepts=stored["intercepts"],
        lowest=stored["lowest"],
        highest=stored["highest"],
        declining=stored["declining"],
    )


def _write_calibration(calibration: Calibration) -> Stored:
    return {
        "score": calibration.score,
        "log_ratio": calibration.log_ratio,
        "intercept": calibration.intercept,
        "knots": calibration.knots,
        "bends": calibration.bends,
    }


def _read_calibration(stored: Stored) -> Calibration:
    return Calibration(
        score=stored["score"],
        log_ratio=stored["log_ratio"],
        intercept=stored["intercept"],
        knots=stored.get("knots", []),
        bends=stored.get("bends", []),
    )


def _write_rule(rule: DecisionRule) -> Stored:
    referral, band = rule.referral, rule.band
    return {
        "by_sign": rule.by_sign,
        "referral": referral and {"fee": referral.fee, "accuracy": referral.accuracy},
        "surcharges": rule.surcharges,
        "band": band and {"lower": band.lower, "upper": band.upper},
    }


def _read_rule(stored: str | Stored) -> DecisionRule:
    if isinstance(stored, str):  # formats 1 and 2
        return DecisionRule(by_sign=stored == "svm_sign")
    referral, band = stored["referral"], stored["band"]
    return DecisionRule(
        by_sign=stored["by_sign"],
        referral=referral and Referral(referral["fee"], referral["accuracy"]),
        surcharges=tuple(stored["surcharges"]),
        band=band and Band(band["lower"], band["upper"]),
    )


def _write_overlay(overlay: Overlay) -> Stored:
    return {
        "rules": [
            {
                "name": rule.name,
                "when": rule.when,
                "then": rule.then,
                "reason": rule.reason,
                "if_unknown": rule.if_unknown,
            }
            for rule in overlay.rules
        ],
        "adjust": overlay.adjust,
        "types": sorted(overlay.types.items()),
        "codes": sorted(overlay.codes.items()),
        "spellings": sorted(
            [name, each.is_boolean, sorted(each.distinct), each.has_only_booleans]
            for name, each in overlay.spellings.items()
        ),
        "refers_out_of_range": overlay.refers_out_of_range,
    }


def _read_overlay(stored: Stored) -> Overlay:
    rules = [
        OverlayRule(
            name=rule["name"],
            when=rule["when"],
            then=rule["then"],
            reason=rule["reason"],
            if_unknown=rule.get("if_unknown", "refer"),
            passes_if_absent="if_unknown" not in rule,
        )
        for rule in stored["rules"]
    ]
    spellings = {
        name: Spellings(is_boolean, frozenset(distinct), has_only_booleans)
        for name, is_boolean, distinct, has_only_booleans in stored.get("spellings", [])
    }
    return Overlay(
        rules=rules,
        adjust=stored["adjust"],
        types=dict(stored["types"]),
        codes=dict(stored["codes"]),
        spellings=spellings,
        refers_out_of_range=stored.get("refers_out_of_range", True),
    )


def _write_profile(profile: Profile) -> Stored:
    def write_bins(bins: Bins) -> Stored:
        return {"type": bins.type, "marks": bins.edges_or_levels, "shares": bins.shares}

    return {
        "score": write_bins(profile.score),
        "features": [write_bins(each) for each in profile.features],
    }


def _read_profile(stored: Stored) -> Profile:
    def read_bins(bins: Stored) -> Bins:
        return Bins(bins["type"], bins["marks"], bins["shares"])

    return Profile(read_bins(stored["score"]), [read_bins(each) for each in stored["features"]])
