"""The rules of the unit tier, checked for each test."""

import pytest

from tests.helpers.paths import REPOSITORY_ROOT

INTEGRATION_FIXTURES = {"trained_template", "run_cli"}


@pytest.fixture(autouse=True)
def unit_tier_rules(request):
    test_path = request.path.relative_to(REPOSITORY_ROOT / "tests/unit")
    module_path = test_path.with_name(test_path.name.removeprefix("test_"))
    assert (REPOSITORY_ROOT / module_path).is_file(), f"tests/unit mirrors the source, which has no {module_path}"
    assert not INTEGRATION_FIXTURES.intersection(request.fixturenames), "this test belongs in tests/integration"
