"""Measure the pretrained models' errors by self-reported group, on the held-out subjects of the London set.

Every subject gets the same simulated rooms, cameras and attacks, so the groups differ only in their faces.
"""

import argparse
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

import spooflens
from spooflens.app.services.datasets.demo import ATTACK_CYCLE
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS
from spooflens.core.simulator.captures import simulate_frame
from spooflens.core.simulator.portraits import read_portrait
from spooflens.core.utils.labels import LIVE
from spooflens.data_catalog.datasets import london

SCENES_PER_PHOTO = 8  # neutral and smiling photos use different seeds


def iter_verdict_errors(london_directory: Path) -> Iterator[dict[str, object]]:
    scorers, held_out = list(map(spooflens.Scorer, PRETRAINED_MODELS)), london.get_held_out_subjects()
    photos = [photo for photo in london.list_london_photos() if photo.subject in held_out]
    for photo, file in zip(photos, london.find_photos(photos, london_directory), strict=True):
        portrait, smiling = read_portrait(file), photo.path.startswith("smiling")
        for scene_index, attack in enumerate(islice(cycle(ATTACK_CYCLE), SCENES_PER_PHOTO)):
            frame, face_box = simulate_frame(
                portrait, attack, np.random.default_rng([99, smiling, scene_index]), close_up=False
            )
            for scorer in scorers:
                accepted = scorer.score(frame, box=face_box)[0].verdict == LIVE
                error = {"attacks accepted": accepted} if attack else {"live rejected": not accepted}
                yield vars(photo) | {"model": scorer.model} | error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("london", type=Path)
    print(f"{'model':10}{'group':18}{'people':>7}{'attacks accepted':>18}{'live rejected':>15}")
    for model, faces in pd.DataFrame(iter_verdict_errors(parser.parse_args().london)).groupby("model"):
        for name, group in [*faces.groupby("ethnicity"), *faces.groupby("gender"), ("all", faces)]:
            errors = (group[kind].dropna() for kind in ("attacks accepted", "live rejected"))
            accepted, rejected = (f"{int(is_error.sum())} of {len(is_error)}" for is_error in errors)
            print(f"{model:10}{name:18}{group['subject'].nunique():7}{accepted:>18}{rejected:>15}")


if __name__ == "__main__":
    main()
