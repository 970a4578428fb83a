"""Run one or more adaptation methods on the same stream, and apply the user's labels to all of them."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from spooflens.core.adaptation.adapter import Outcome
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.registry import AdaptationMethod
from spooflens.core.adaptation.user_labels import ActiveLearner
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import CLASSES

INITIAL_QUERY_COUNT = 2


class AdaptationSession:
    """The state of every adapter on one stream, and the active learner that they share.

    Args:
        source: The model to adapt. It is never modified.
        engine: Runs the frozen trunk and neck of `source`.
        methods: The methods to run. Each gets its own adapter.
        label_budget: The maximum number of labels to query.
    """

    def __init__(
        self, source: TrainedModel, engine: Engine, methods: Sequence[AdaptationMethod], label_budget: int = 0
    ) -> None:
        self.adapters = {method.name: method.adapter(source, engine, method.settings) for method in methods}
        self.user_labels = ActiveLearner()
        self.label_budget = self.remaining_queries = label_budget
        self._step_count = 0
        self._declined_step: int | None = None

    def step(self, batch: StreamBatch) -> dict[str, Outcome]:
        """Score `batch` with each adapter, and let each one update.

        Returns:
            The outcome of each method, by name. Its logits include the correction fitted to earlier user labels.

        Raises:
            SpooflensError: An adapter did not return an `Outcome` with one logit for each face.
        """
        features, correction = batch.features.numpy(), self.user_labels.correction
        outcomes = {}
        for name, adapter in self.adapters.items():
            start_time = time.perf_counter()
            outcome = outcomes[name] = adapter.step(batch)
            if not isinstance(outcome, Outcome) or np.shape(outcome.log_odds) != batch.log_odds.shape:
                raise SpooflensError(
                    f"the method {name} must return an Outcome whose log_odds has one value for each face"
                )
            outcome.log_odds = torch.as_tensor(outcome.log_odds).detach().cpu()
            if correction:
                outcome.log_odds = outcome.log_odds + torch.from_numpy(correction(features)).float()
            outcome.seconds = time.perf_counter() - start_time
        self.user_labels.add_batch(batch.positions, batch.log_odds.numpy(), features)
        self._step_count += 1
        return outcomes

    def get_query_position(self, remaining_steps: int | None = None) -> int | None:
        """Return the stream position of the face in the last batch to query a label for, or None.

        Args:
            remaining_steps: The number of steps left, if the stream's length is known. The budget is then used up
                before the stream ends.
        """
        if self._declined_step == self._step_count:
            return None
        force = remaining_steps is not None and self.remaining_queries >= remaining_steps
        if remaining_steps and not force and self.user_labels.has_single_class:  # reserve budget for the other class
            released_count = (self.label_budget - 1) * (self._step_count - 1) // (self._step_count + remaining_steps)
            if self.label_budget - self.remaining_queries >= INITIAL_QUERY_COUNT + released_count:
                return None
        return self.user_labels.select_query(force) if self.remaining_queries > 0 else None

    def decline_query(self) -> None:
        """Count the pending query against the budget, and make no further query on this batch."""
        self.remaining_queries -= 1
        self._declined_step = self._step_count

    def set_user_label(self, position: int, label: str | None, was_queried: bool = False) -> None:
        """Label a face of the last batch, or evict any face from the memory banks.

        Args:
            position: The face's position in the stream.
            label: `live` or `spoof`, or None to evict the face and remove its earlier label.
            was_queried: Whether the label answers a query, and so counts against the budget.

        Raises:
            SpooflensError: `label` is given, and `position` is not a scored face of the last batch.
        """
        if label is not None and not self.user_labels.can_label(position):
            raise SpooflensError(f"cannot label position {position}: it is not a scored face of the newest batch")
        class_index = None if label is None else CLASSES.index(label)
        self.remaining_queries -= was_queried
        self.user_labels.set_label(position, class_index)
        for adapter in self.adapters.values():
            adapter.update_bank_entry(position, class_index)

    def build_model(self, method: str) -> TrainedModel:
        """Return the current model of `method`, including the correction fitted to user labels."""
        model = self.adapters[method].model()
        return model.corrected(self.user_labels.correction) if self.user_labels.correction else model
