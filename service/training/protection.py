"""Telling by its name that a feature is one which a lender may not decide by."""

import re
from collections.abc import Mapping

from service.core.values import FeatureType
from service.training.data import hidden_features
from service.training.schemas import TrainingOptions

# These match a name in lower case, with spaces between its words.
CHARACTERISTIC = re.compile(
    r"\b(sexual\w*|\w*gender\w*|(fe)?males|wom[ae]n|pregnan\w*"
    r"|caste|racial|ethnic\w*|hispanic|latin[oax]|caucasian|skin colou?r"
    r"|(african|native) american|american indian|alaska native|pacific islander|native hawaiian"
    r"|religio\w*|muslim|jewish|christian|catholic|protestant|hindu|buddhist|sikh"
    r"|nationality|national ?origin|country of origin|origin country|(?<!senior )citizen\w*"
    r"|foreign (worker|born|national)|immigra\w*|birth ?(place|country)|(place|country) of birth"
    r"|marital\w*|marriage|(un)?married|divorced|widow\w*|(civil|personal|family) status"
    r"|(applicant|borrower|client|customer|is)?(sex|race|(fe)?male)(code|cd|id|type|flag|ind)?"
    r"|disabilit\w*|handicap\w*|public assistance)\b"
)
# Words that mean something else beside others, as in white_goods or autopay_disabled. They count
# where the name has nothing more, as that of a one-hot column has.
GROUP = r"black|white|asian|african|arab|indigenous|minority|man|single|separated|disabled"
FILLER = (
    r"is|was|non|not|or|and|other|only|alone|flag|flg|ind|indicator|dummy|yes|true|status"
    r"|applicant|borrower|client|customer|person|co|american|nh|pct|d|f|x"
)
ONE_HOT = re.compile(rf"(({FILLER}) )*({GROUP})( ({GROUP}|{FILLER}))*")
# Not the age of an account or a car.
AGE = re.compile(
    r"((applicant|borrower|client|customer|person|co)s? )*age"
    r"( (in|at|of|years?|yrs|band|group|range|applicant|application|borrower))*"
    r"|.*\b(birth\w*|dob|senior citizen)\b.*"
)


def looks_protected(name: str) -> bool:
    words = _words(name)
    return bool(CHARACTERISTIC.search(words) or ONE_HOT.fullmatch(words))


def looks_like_age(name: str) -> bool:
    """Age may be lawful in a scoring system, so it is not protected unasked."""
    return bool(AGE.fullmatch(_words(name)))


def protected_by_name(
    options: TrainingOptions, types: Mapping[str, FeatureType | None]
) -> list[str]:
    """The features that look protected, and that the model would otherwise see."""
    settled = hidden_features(options).union(options.allow or ())
    return [
        name
        for name, kind in options.feature_types(types).items()
        if kind and name not in settled and looks_protected(name)
    ]


def with_protected_names(
    options: TrainingOptions, types: Mapping[str, FeatureType | None]
) -> TrainingOptions:
    """The options as a training follows them."""
    protected = [*(options.protected or ()), *protected_by_name(options, types)]
    return options.model_copy(update={"protected": protected or None})


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
