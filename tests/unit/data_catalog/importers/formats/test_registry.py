import pytest

from spooflens.core.utils.errors import UsageError
from spooflens.data_catalog.importers.formats.registry import get_format


def test_unknown_format_error_lists_formats():
    with pytest.raises(UsageError, match="oulu-npu"):
        get_format("oulu")
