import numpy as np


def test_tta_fas_file_names_give_labels(tmp_path, read_entries):
    for name in ("replay_print_images", "replay_images_live", "HKBUv1+_images_spoof"):
        np.save(tmp_path / name, np.zeros((2, 4, 4, 3), np.uint8))
    np.save(tmp_path / "MSU_images_live", np.array([{}]), allow_pickle=True)
    assert read_entries(tmp_path, ["domain", "label", "attack", "row"]) == (
        "tta-fas",
        {
            "HKBUv1+_images_spoof.npy": "HKBUv1+ spoof mask 1",
            "MSU_images_live.npy": "not an array of numbers, or it is truncated",
            "replay_images_live.npy": "replay live - 1",
            "replay_print_images.npy": "replay spoof print 1",
        },
    )
