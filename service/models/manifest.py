"""The stored form of an artefact: a zip of manifest.json and NumPy arrays, with no pickle.

Every key is spelled out, here, in `stored_svms` or in `InputRule`, so renaming a field cannot
change the format.
Only today's format is known here: `upgrade` brings the earlier ones up to it.
"""

import io
import json
import math
import zipfile
from collections.abc import Mapping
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
from service.core.compiler import Vocabulary
from service.core.derived import DerivedFeatures
from service.core.errors import Unavailable
from service.core.input_rules import InputRule
from service.core.offers import Offers, VariedFeature
from service.core.overlay import Overlay, OverlayRule
from service.core.spellings import Spellings
from service.models import upgrade
from service.models.artefacts import Artefact, CodedReason
from service.models.profiles import Bins, Profile, StakeProfile
from service.models.stored_svms import Stored, read_model, write_model
from service.models.training_range import TrainingRange

FORMAT = 8
MANIFEST = "manifest.json"


def pack(artefact: Artefact) -> bytes:
    """The same model always gives the same bytes."""
    files: dict[str, bytes] = {}

    def store_array(array: np.ndarray) -> dict[str, str]:
        name = f"{len(files)}.npy"
        content = io.BytesIO()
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
    upgrade.upgrade_manifest(manifest)
    try:
        artefact = _read_artefact(manifest)
    except UnknownKernel:
        kernel = manifest["svm"]["kernel"]
        raise Unavailable(
            f"This version has the unknown kernel {kernel!r}; upgrade cssvm."
        ) from None
    return upgrade.upgrade_artefact(artefact, manifest["format"])


def _write_artefact(artefact: Artefact) -> Stored:
    return {
        "format": FORMAT,
        **_write_scorer(artefact.scorer),
        "rule": _write_rule(artefact.rule),
        "cost_formula": artefact.cost_formula,
        # What is kept by feature is a list, or a feature named "$array" would pass for an array.
        "formula_inputs": sorted(artefact.formula_inputs.items()),
        "unused": artefact.unused,
        "mapped": artefact.mapped,
        "limit_costs": artefact.limit_costs,
        "limit_stakes": artefact.limit_stakes and _write_stakes(artefact.limit_stakes),
        "labels": sorted(artefact.labels.items()),
        "reference": artefact.reference,
        "profile": artefact.profile and _write_profile(artefact.profile),
        "input_rules": [
            [name, rule.type, rule.to_stored()]
            for name, rule in sorted(artefact.input_rules.items())
        ],
        "special_values": [
            [name, sorted(meanings.items())]
            for name, meanings in sorted(artefact.special_values.items())
        ],
        "reason_codes": [[name, *reason] for name, reason in sorted(artefact.reason_codes.items())],
        "overlay": _write_overlay(artefact.overlay),
        "derived": _write_derived(artefact.derived),
        "indirect_directions": sorted(artefact.indirect_directions.items()),
        "steps": artefact.steps,
        "without_effect": artefact.without_effect,
        "training_range": {
            "most_missing": artefact.training_range.most_missing,
            "has_zero_loss": artefact.training_range.has_zero_loss,
        },
    }


def _read_artefact(stored: Stored) -> Artefact:
    profile = stored["profile"]
    return Artefact(
        scorer=_read_scorer(stored),
        rule=_read_rule(stored["rule"]),
        cost_formula=stored["cost_formula"],
        formula_inputs=dict(stored["formula_inputs"]),
        unused=stored["unused"],
        mapped=stored["mapped"],
        limit_costs=stored["limit_costs"],
        limit_stakes=stored["limit_stakes"] and _read_stakes(stored["limit_stakes"]),
        labels=dict(stored["labels"]),
        reference=stored["reference"],
        profile=profile and _read_profile(profile),
        input_rules={
            name: InputRule.from_stored(kind, rule) for name, kind, rule in stored["input_rules"]
        },
        special_values={name: dict(meanings) for name, meanings in stored["special_values"]},
        reason_codes={name: CodedReason(*reason) for name, *reason in stored["reason_codes"]},
        overlay=_read_overlay(stored["overlay"]),
        derived=_read_derived(stored["derived"]),
        indirect_directions=dict(stored["indirect_directions"]),
        steps=tuple(stored["steps"]),
        without_effect=stored["without_effect"],
        training_range=TrainingRange(
            most_missing=stored["training_range"]["most_missing"],
            has_zero_loss=stored["training_range"]["has_zero_loss"],
        ),
    )


def _write_scorer(scorer: Scorer) -> Stored:
    return {
        "features": [_write_feature(feature) for feature in scorer.encoder.features],
        "svm": write_model(scorer.svm),
        "cost_model": _write_cost_model(scorer.cost_model),
        "ratio_model": scorer.ratio_model and _write_cost_model(scorer.ratio_model),
        "calibration": _write_calibration(scorer.calibration),
    }


def _read_scorer(stored: Stored) -> Scorer:
    ratio_model = stored["ratio_model"]
    return Scorer(
        encoder=Encoder([_read_feature(feature) for feature in stored["features"]]),
        svm=read_model(stored["svm"]),
        cost_model=_read_cost_model(stored["cost_model"]),
        calibration=_read_calibration(stored["calibration"]),
        ratio_model=ratio_model and _read_cost_model(ratio_model),
    )


def _write_feature(feature: Number | Category) -> Stored:
    if isinstance(feature, Category):
        return {
            "type": "category",
            "name": feature.name,
            "levels": feature.levels,
            "rare": feature.rare,
            "order": feature.order,
            "ranks": feature.ranks,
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
        return Category(
            stored["name"], stored["levels"], stored["rare"], stored["order"], stored["ranks"]
        )
    return Number(
        stored["name"],
        stored["knots"],
        stored["ranks"],
        stored["flags_missing"],
        stored["special"],
        stored["unseen_special"],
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
        knots=stored["knots"],
        bends=stored["bends"],
    )


def _write_rule(rule: DecisionRule) -> Stored:
    referral = rule.referral
    band = rule.band
    return {
        "by_sign": rule.by_sign,
        "referral": referral and {"fee": referral.fee, "accuracy": referral.accuracy},
        "surcharges": rule.surcharges,
        "band": band and _write_band(band),
        "approve_from": rule.approve_from,
    }


def _read_rule(stored: Stored) -> DecisionRule:
    referral = stored["referral"]
    band = stored["band"]
    return DecisionRule(
        by_sign=stored["by_sign"],
        referral=referral and Referral(referral["fee"], referral["accuracy"]),
        surcharges=tuple(stored["surcharges"]),
        band=None if band is None else _read_band(band),
        approve_from=stored["approve_from"],
    )


def _write_band(band: Band) -> Stored:
    """A side without a limit is infinite, which JSON cannot hold."""
    sides = {"lower": band.lower, "upper": band.upper}
    return {side: threshold for side, threshold in sides.items() if math.isfinite(threshold)}


def _read_band(stored: Stored) -> Band:
    return Band(stored.get("lower", math.inf), stored.get("upper", -math.inf))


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
        "spellings": _write_spellings(overlay.spellings),
        "orders": sorted(overlay.orders.items()),
        "refers_out_of_range": overlay.refers_out_of_range,
        "grades": list(overlay.grades.items()),
        "offers": _write_offers(overlay.offers),
    }


def _read_overlay(stored: Stored) -> Overlay:
    rules = [
        OverlayRule(
            name=rule["name"],
            when=rule["when"],
            then=rule["then"],
            reason=rule["reason"],
            if_unknown=rule["if_unknown"],
        )
        for rule in stored["rules"]
    ]
    return Overlay(
        rules=rules,
        adjust=stored["adjust"],
        types=dict(stored["types"]),
        codes=dict(stored["codes"]),
        spellings=_read_spellings(stored["spellings"]),
        orders=dict(stored["orders"]),
        refers_out_of_range=stored["refers_out_of_range"],
        grades=dict(stored["grades"]),
        offers=_read_offers(stored["offers"]),
    )


def _write_offers(offers: Offers) -> Stored:
    varied = [
        {
            "name": feature.name,
            "formulas": feature.formulas,
            "bounds": feature.bounds,
            "levels": feature.levels,
        }
        for feature in offers.varied
    ]
    return {"varied": varied, "types": sorted(offers.types.items())}


def _read_offers(stored: Stored) -> Offers:
    varied = [
        VariedFeature(
            name=feature["name"],
            formulas=feature["formulas"],
            bounds=feature["bounds"] and tuple(feature["bounds"]),
            levels=feature["levels"],
        )
        for feature in stored["varied"]
    ]
    return Offers(varied, dict(stored["types"]))


def _write_derived(derived: DerivedFeatures) -> Stored:
    return {
        "formulas": sorted(derived.texts.items()),
        "types": sorted(derived.types.items()),
        "codes": sorted(derived.vocabulary.codes.items()),
        "spellings": _write_spellings(derived.vocabulary.spellings),
        "orders": sorted(derived.vocabulary.orders.items()),
    }


def _read_derived(stored: Stored) -> DerivedFeatures:
    vocabulary = Vocabulary(
        codes=dict(stored["codes"]),
        spellings=_read_spellings(stored["spellings"]),
        orders=dict(stored["orders"]),
    )
    return DerivedFeatures(dict(stored["formulas"]), dict(stored["types"]), vocabulary)


def _write_spellings(by_category: Mapping[str, Spellings]) -> list[list[Any]]:
    return sorted(
        [name, spellings.is_boolean, sorted(spellings.distinct), spellings.has_only_booleans]
        for name, spellings in by_category.items()
    )


def _read_spellings(stored: list[list[Any]]) -> dict[str, Spellings]:
    return {
        name: Spellings(is_boolean, frozenset(distinct), has_only_booleans)
        for name, is_boolean, distinct, has_only_booleans in stored
    }


def _write_profile(profile: Profile) -> Stored:
    return {
        "score": _write_bins(profile.score),
        "features": [_write_bins(bins) for bins in profile.features],
    }


def _read_profile(stored: Stored) -> Profile:
    return Profile(_read_bins(stored["score"]), [_read_bins(bins) for bins in stored["features"]])


def _write_stakes(stakes: StakeProfile) -> Stored:
    return {
        "floors": stakes.floors,
        "means": stakes.means,
        "variances": stakes.variances,
        "rows": stakes.rows,
    }


def _read_stakes(stored: Stored) -> StakeProfile:
    return StakeProfile(stored["floors"], stored["means"], stored["variances"], stored["rows"])


def _write_bins(bins: Bins) -> Stored:
    return {"type": bins.type, "marks": bins.edges_or_levels, "shares": bins.shares}


def _read_bins(stored: Stored) -> Bins:
    return Bins(stored["type"], stored["marks"], stored["shares"])
