"""What erasing some ids would change."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from service.core.fields import new_id
from service.data.erased_counts import ErasedCounts
from service.platform.audit.edits import Edit
from service.platform.db.tables import ERASED
from service.privacy.redaction import Redaction
from service.privacy.schemas import VersionName


@dataclass
class Changes:
    redaction: Redaction
    edits: list[Edit] = field(default_factory=list)
    applications: int = 0
    decisions: int = 0
    # Of other people's decisions, whose texts mention an id.
    reviews: int = 0
    # The date of each application and decision, for the retention period.
    dates: list[datetime] = field(default_factory=list)
    erased_ids: set[str] = field(default_factory=set)
    datasets: set[str] = field(default_factory=set)
    # By data set id and sequence.
    counts: dict[tuple[int, int], ErasedCounts] = field(
        default_factory=lambda: defaultdict(ErasedCounts)
    )
    versions_holding: set[VersionName] = field(default_factory=set)


def random_id() -> str:
    """It keeps one person's rows together, and tells nothing of the id that they had."""
    return ERASED + new_id()
