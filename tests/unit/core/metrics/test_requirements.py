"""TODO"""

import pytest

from spooflens.core.metrics.requirements import Requirement, check_requirement, parse_requirements
from spooflens.core.utils.errors import UsageError
from tests.helpers.metrics import estimate_attacks


@pytest.mark.parametrize(("accepted", "total"), [(0, 12), (1, 50)])
def test_requirement_check_reports_extra_sample_count(accepted, total):
    requirement = Requirement("apcer", 0.05)
    needed = total + check_requirement(requirement, estimate_attacks(accepted, total)).more_captures
    enough, too_few = (needed, needed - 1) if not accepted else (-(-needed // total) * total, needed - needed % total)
    assert check_requirement(requirement, estimate_attacks(accepted * enough // total, enough)).met
    assert not check_requirement(requirement, estimate_attacks(accepted * too_few // total, too_few)).met
    assert check_requirement(requirement, estimate_attacks(10, 100)).more_captures is None
    assert not check_requirement(Requirement("bpcer", 1), estimate_attacks(0, 100)).met


def test_parse_requirements_accepts_variants_and_rejects_invalid_text():
    assert parse_requirements(" APCER <= 5% ,bpcer<.1") == [Requirement("apcer", 0.05), Requirement("bpcer", 0.1)]
    for text in ("", "apcer<=5", "apcer>=0.1", "auc<=0.5", "apcer<=nan"):
        with pytest.raises(UsageError):
            parse_requirements(text)
