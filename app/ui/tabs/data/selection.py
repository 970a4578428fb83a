"""The Data tab's selected dataset. It is identified by ID, since its name can be reused by another dataset."""

from collections.abc import Mapping
from dataclasses import dataclass

import gradio as gr

from spooflens.app.services.datasets.browse import get_dataset_name
from spooflens.data_catalog.storage.workspace import Workspace

DatasetIds = Mapping[str, str] | None
"""Dataset IDs by name, for each choice of the picker. None until the picker is populated."""


@dataclass(frozen=True)
class DatasetSelection:
    """The dataset picker and its IDs. Pass `inputs` to an event, and their values to `resolve_name`."""

    workspace: Workspace
    picker: gr.Dropdown
    dataset_ids: gr.State

    @property
    def inputs(self) -> list[gr.Dropdown | gr.State]:
        return [self.picker, self.dataset_ids]

    def resolve_name(self, name: str, dataset_ids: DatasetIds) -> str:
        """Return the current name of the dataset that the picker lists as `name`, or raise if it is gone."""
        return get_dataset_name(self.workspace, (dataset_ids or {}).get(name))
