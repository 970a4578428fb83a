"""The models that a server scores with. A client can request a model by name, never by path."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np
from PIL import Image

from spooflens.app.services.scoring.files import load_pipeline
from spooflens.app.services.scoring.model_lookup import (
    find_model_by_name,
    list_available_models,
    locate_model,
    open_existing_workspace,
)
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, STARTER, ModelRef
from spooflens.core.inference.model_loader import LoadedModel, open_model_ref, verify_model_file
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.utils.errors import SpooflensError, format_error
from spooflens.core.utils.hashing import get_file_signature
from spooflens.data_catalog.storage.workspace_directory import CATALOG_NAME, resolve_workspace_root


class ServedModels:
    """Looks up and loads models for requests, and keeps the default model loaded.

    Args:
        default: The name or file of the model for requests that name none.
        warm: Whether the health status is `loading` until `warm_up` has run.
    """

    def __init__(self, default: str = STARTER, warm: bool = True) -> None:
        model_ref = locate_model(default)
        self.default = model_ref.name
        self._default_file_ref = None if model_ref.name == default else model_ref
        self._is_warming_up = warm
        self._pinned: LoadedModel | None = None  # this reference keeps the default model in the cache
        self._load_failure: tuple[object, str] | None = None  # the version of the file that failed, and the error

    def warm_up(self) -> None:
        """Load the detector and the default model, and run both once, to reduce the first request's latency."""
        if not self._is_warming_up:
            return
        try:
            self.load_pipeline(self.default)
        except Exception as error:  # `check_health` reports it, and the next request tries again
            logging.getLogger(__name__).error("spooflens: %s did not load: %s", self.default, format_error(error))
        finally:
            self._is_warming_up = False

    def check_health(self) -> tuple[Literal["ok", "loading", "failed"], str | None]:
        """Check whether a request for the default model would be served now, without loading the model.

        Returns:
            The status, and the error message if it is `failed`.
        """
        if self._is_warming_up:
            return "loading", None
        try:
            model_ref = self.find_model(self.default)
            if self._is_pinned(model_ref):
                return "ok", None
            version = _get_file_version(model_ref)
            _verify_file(model_ref, version)
        except (SpooflensError, OSError) as error:
            return "failed", format_error(error)
        failure = self._load_failure
        return ("failed", failure[1]) if failure and failure[0] == version else ("ok", None)

    def find_model(self, name: str) -> ModelRef:
        """Resolve a model name.

        Raises:
            UnknownModelError: No model has this name.
        """
        if self._default_file_ref and name == self.default:
            return self._default_file_ref
        return (
            find_model_by_name(name) if name in PRETRAINED_MODELS else _find_cached_model(name, _get_catalog_version())
        )

    def iter_model_infos(self) -> Iterator[tuple[str, ModelInfo]]:
        """Yield the name and `ModelInfo` of each readable model, the default first."""
        for name in dict.fromkeys([self.default, *list_available_models(open_existing_workspace())]):
            with suppress(SpooflensError):  # deleted meanwhile, or damaged
                is_file = (
                    self._default_file_ref and name == self.default
                )  # an ONNX export has its metadata in its graph
                yield (
                    name,
                    self.load_pipeline(name).scorer.model_info
                    if is_file
                    else read_metadata(self.find_model(name).file).model_info,
                )

    def load_pipeline(self, name: str) -> Pipeline:
        """Return the pipeline of the model `name`. This blocks while that model loads."""
        model_ref = self.find_model(name)
        if name == self.default and not self._is_pinned(model_ref):
            self._pin_default(model_ref)
        return load_pipeline(model_ref)

    def _is_pinned(self, model_ref: ModelRef) -> bool:
        return self._pinned is not None and self._pinned.ref == model_ref

    def _pin_default(self, model_ref: ModelRef) -> None:
        version = _get_file_version(model_ref)
        try:
            loaded = open_model_ref(model_ref)
            # Not a constant image, which a model that standardizes each input would turn into NaN.
            image = Image.linear_gradient("L").resize((loaded.crop_spec.size,) * 2).convert("RGB")
            loaded.detector.detect(image)
            loaded.scorer.compute_p_live([np.array(image)])
        except Exception as error:
            self._load_failure = version, format_error(error)
            raise
        self._pinned, self._load_failure = loaded, None


def _get_file_version(model_ref: ModelRef) -> object:
    return model_ref.file, get_file_signature(model_ref.file) if model_ref.file.is_file() else None


@lru_cache(maxsize=1)
def _verify_file(model_ref: ModelRef, version: object) -> None:
    """Cached by `version`, so that a health probe does not hash the whole file each time."""
    verify_model_file(model_ref)


@lru_cache(maxsize=64)
def _find_cached_model(name: str, version: object) -> ModelRef:
    """Cached by the catalog's `version`, since a catalog query takes as long as scoring an image."""
    return find_model_by_name(name)


def _get_catalog_version() -> object:
    states = []
    for file in (resolve_workspace_root() / CATALOG_NAME, resolve_workspace_root() / f"{CATALOG_NAME}.wal"):
        with suppress(OSError):
            states.append((file, (stat := file.stat()).st_mtime_ns, stat.st_size))
    return tuple(states)
