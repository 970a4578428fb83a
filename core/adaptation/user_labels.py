"""Active learning on a stream: select the faces to query, and fit a correction to the user's labels.

Both use only the source model's outputs, so every method on a stream gets the same queries and the same correction.
"""

from collections import deque

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from spooflens.core.scoring.correction import Correction, l2_normalize
from spooflens.core.utils.arrays import Floats

WINDOW_SIZE = 100  # recent faces from which the camera's feature statistics are estimated
TARGET_MARGIN = 2.0  # in logits, for each labeled face
MAX_SHIFT_PER_LABEL = 2.0  # in logits, approximate; limits the effect of a wrong label
KERNEL_BIAS = 0.15  # similarity of any two faces from one camera; self-similarity is about 1
CONFIDENT_LOGIT = 2.5  # recent faces beyond it keep their scores, so a label acts on what distinguishes its face
CONFIDENT_RIDGE_PENALTY = 3.0  # a larger value lets those scores change more
MIN_FEATURE_STD = 0.6  # of L2-normalized features; otherwise near-duplicates make every other face an outlier
UNCERTAINTY_SCALE = 1.5  # in logits
MIN_ACQUISITION_SCORE = 0.2
MAX_QUERIES_PER_BATCH = 3


class ActiveLearner:
    """Holds the user's labels and a window of recent faces.

    Attributes:
        correction: The linear correction fitted to the labels, or None if there are no labels.
    """

    def __init__(self) -> None:
        self.correction: Correction | None = None
        self._recent: deque[tuple[Floats, float]] = deque(maxlen=WINDOW_SIZE)
        self._batch: dict[int, tuple[Floats, float]] = {}
        self._labeled: dict[int, tuple[Floats, float, int]] = {}
        self._skipped: set[int] = set()

    def __len__(self) -> int:
        return len(self._labeled)

    @property
    def has_single_class(self) -> bool:
        return len({sign for *_, sign in self._labeled.values()}) == 1

    def add_batch(self, positions: list[int], logits: Floats, features: Floats) -> None:
        """Make these faces the candidates for labeling, replacing the last batch, and refit the correction."""
        entries = zip(positions, l2_normalize(features), logits.tolist(), strict=True)
        self._batch = {
            position: (vector, logit) for position, vector, logit in entries if np.isfinite(vector.sum() + logit)
        }
        self._recent.extend(self._batch.values())
        self._skipped = set()
        self._fit_correction()

    def can_label(self, position: int) -> bool:
        """Return whether `position` is a face of the last batch with a finite score."""
        return position in self._batch

    def set_label(self, position: int, label: int | None) -> None:
        """Store `label` (1 is live) and refit. None removes an earlier label, and excludes the face from queries."""
        if label is None:
            self._labeled.pop(position, None)
            self._skipped.add(position)
        else:
            self._labeled[position] = (*self._batch[position], 2 * label - 1)
        self._fit_correction()

    def skip_query(self, position: int) -> None:
        """Exclude the face at `position` from queries."""
        self._skipped.add(position)

    def select_query(self, force: bool = False) -> int | None:
        """Return the position in the last batch with the highest product of uncertainty and novelty, or None.

        Args:
            force: Ignore `MIN_ACQUISITION_SCORE` and `MAX_QUERIES_PER_BATCH`.
        """
        candidates = [
            position for position in self._batch if position not in self._labeled and position not in self._skipped
        ]
        labeled_count = sum(position in self._labeled for position in self._batch)
        if not candidates or (labeled_count >= MAX_QUERIES_PER_BATCH and not force):
            return None
        features, logits = map(np.array, zip(*(self._batch[position] for position in candidates), strict=True))
        novelty = np.ones(len(candidates))
        if self.correction:
            logits = logits + self.correction(features)
            candidate_vectors, labeled = (
                self._to_kernel_space(features),
                self._to_kernel_space(np.array([face[0] for face in self._labeled.values()])),
            )
            kernel = labeled @ candidate_vectors.T
            explained = (kernel * np.linalg.solve(labeled @ labeled.T + 0.1 * np.eye(len(labeled)), kernel)).sum(axis=0)
            novelty = 1 - explained / np.square(candidate_vectors).sum(axis=1)
        acquisition_scores = expit(-np.abs(logits) / UNCERTAINTY_SCALE) * novelty
        return (
            candidates[acquisition_scores.argmax()]
            if force or acquisition_scores.max() >= MIN_ACQUISITION_SCORE
            else None
        )

    def _compute_feature_statistics(self) -> tuple[Floats, float]:
        recent = np.array([vector for vector, _ in self._recent])
        return recent.mean(axis=0), max(float(recent.var(axis=0).sum()) ** 0.5, MIN_FEATURE_STD)

    def _to_kernel_space(self, features: Floats) -> Floats:
        """Standardize `features` and append a constant, so that dot products give the kernel."""
        mean, std = self._compute_feature_statistics()
        return np.column_stack([(features - mean) / std, np.full(len(features), KERNEL_BIAS**0.5)])

    def _fit_correction(self) -> None:
        """Solve the SVM dual for the smallest correction that gives each labeled face `TARGET_MARGIN`."""
        self.correction = None
        if not self._labeled:
            return
        features, logits, signs = map(np.array, zip(*self._labeled.values(), strict=True))
        signed = self._to_kernel_space(features) * signs[:, None]
        recent, recent_logits = map(np.array, zip(*self._recent, strict=True))
        confident = self._to_kernel_space(recent[np.abs(recent_logits) > CONFIDENT_LOGIT])
        residuals = (
            signed
            - np.linalg.solve(
                confident @ confident.T + CONFIDENT_RIDGE_PENALTY * np.eye(len(confident)), confident @ signed.T
            ).T
            @ confident
        )
        kernel, gaps = residuals @ signed.T, TARGET_MARGIN - signs * logits
        dual_weights = minimize(
            lambda dual_weights: (
                dual_weights @ kernel @ dual_weights / 2 - gaps @ dual_weights,
                kernel @ dual_weights - gaps,
            ),
            np.zeros(len(gaps)),
            jac=True,
            bounds=[(0, MAX_SHIFT_PER_LABEL / self_similarity) for self_similarity in kernel.diagonal()],
        ).x
        weights, (mean, std) = dual_weights @ residuals, self._compute_feature_statistics()
        direction = weights[:-1] / std
        self.correction = Correction(
            direction, float(weights[-1] * KERNEL_BIAS**0.5 - mean @ direction), normalised=True
        )
