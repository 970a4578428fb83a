"""The registry of dataset formats, and format detection. More specific formats have priority."""

from itertools import islice

from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.file_search import find_files
from spooflens.data_catalog.importers.entries import DatasetFormat, ImportSource
from spooflens.data_catalog.importers.formats.csv_list import CSV_LIST
from spooflens.data_catalog.importers.formats.hugging_face import PARQUET
from spooflens.data_catalog.importers.formats.label_lists import LABEL_LISTS
from spooflens.data_catalog.importers.formats.plain import PLAIN
from spooflens.data_catalog.importers.formats.public.flip import FLIP
from spooflens.data_catalog.importers.formats.public.image_datasets import IMAGE_FORMATS
from spooflens.data_catalog.importers.formats.public.path_format import DATA_SUFFIXES
from spooflens.data_catalog.importers.formats.public.tta_fas import TTA_FAS
from spooflens.data_catalog.importers.formats.public.video_datasets import VIDEO_FORMATS
from spooflens.data_catalog.importers.formats.roboflow import ROBOFLOW
from spooflens.data_catalog.importers.formats.yolo import YOLO

_FORMATS_BY_PRIORITY = (
    FLIP,
    TTA_FAS,
    *VIDEO_FORMATS,
    *IMAGE_FORMATS,
    PARQUET,
    ROBOFLOW,
    YOLO,
    CSV_LIST,
    LABEL_LISTS,
    PLAIN,
)
DATASET_FORMATS = {dataset_format.name: dataset_format for dataset_format in _FORMATS_BY_PRIORITY}
DETECTION_FILE_COUNT = 2000


def get_format(name: str) -> DatasetFormat:
    """Return the format called `name`, ignoring case. Raises UsageError if there is none."""
    if name.lower() not in DATASET_FORMATS:
        raise UsageError(f"there is no layout {name!r}; choose one of {', '.join(DATASET_FORMATS)}")
    return DATASET_FORMATS[name.lower()]


def detect_format(source: ImportSource) -> DatasetFormat:
    """Return the first format that can import `source`, whose path is absolute. `plain` accepts any directory."""
    files = list(islice(find_files(source.path, DATA_SUFFIXES), DETECTION_FILE_COUNT))
    return next(
        dataset_format for dataset_format in DATASET_FORMATS.values() if dataset_format.can_import(source, files)
    )
