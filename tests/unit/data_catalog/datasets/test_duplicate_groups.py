"""Grouping of copies, bursts and video frames."""

import numpy as np
import pandas as pd

from spooflens.data_catalog.datasets.duplicate_groups import find_duplicate_groups


def test_copies_bursts_and_videos_form_duplicate_groups():
    random = np.random.default_rng(0)
    bits = random.random((3000, 256)) < 0.5
    samples = pd.DataFrame({"id": range(3000), "dataset": "a", "label": "live", "subject": "01", "video": None})
    samples = samples.assign(path=samples["id"].map("{:04}.jpg".format), array_row=None, frame=None)
    for row, (like, distance) in {2900: (5, 10), 11: (10, 50), 2000: (20, 50), 31: (30, 50), 41: (40, 70)}.items():
        bits[row] = bits[like] ^ (random.permutation(256) < distance)
    samples.loc[31, "subject"], samples.loc[[50, 1500], "video"] = "02", "clip"
    samples["looks"] = [None if row == 1500 else np.packbits(one).tobytes().hex() for row, one in enumerate(bits)]
    shuffled = samples.sample(frac=1, random_state=0)
    scenes = dict(zip(shuffled["id"], find_duplicate_groups(shuffled), strict=True))
    assert {sample: scene for sample, scene in scenes.items() if sample != scene} == {2900: 5, 11: 10, 1500: 50}
    assert find_duplicate_groups(samples[:0]).size == 0
