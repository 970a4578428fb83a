"""Count the correct verdicts that flip when an image is edited and re-encoded as JPEG."""

from collections import Counter
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import spooflens
from benchmarks.accuracy.starter import create_dataset_parser, iter_labeled_files
from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.core.utils.parallel import map_in_parallel

GAMMA = 2.2


def add_letterbox(image: Image.Image, color: str) -> Image.Image:
    """Pad a portrait image on the left and right, or a landscape image on the top and bottom."""
    pad_x, pad_y = (image.width // 2, 0) if image.height > image.width else (0, image.height // 3)
    return ImageOps.expand(image, (pad_x, pad_y), color)


def crop_to_circle(image: Image.Image, face_box: Box) -> Image.Image:
    square = image.crop(CropSpec(margin=8).compute_region(face_box, image.size).corners)
    circle = Image.new("L", square.size)
    ImageDraw.Draw(circle).ellipse((0, 0, *square.size), fill=255)
    return Image.composite(square, Image.new("RGB", square.size, "white"), circle)


def adjust_exposure(image: Image.Image, stops: float) -> Image.Image:
    return image.point(lambda value: min(round(value * 2 ** (stops / GAMMA)), 255))


EDITS: dict[str, Callable[[Image.Image, Box], Image.Image]] = {
    "black bars": lambda image, _: add_letterbox(image, "black"),
    "white bars": lambda image, _: add_letterbox(image, "white"),
    "a border": lambda image, _: ImageOps.expand(image, max(image.size) // 16, "white"),
    "a round avatar": crop_to_circle,
    "1.5 stops brighter": lambda image, _: adjust_exposure(image, 1.5),
    "on its side": lambda image, _: image.rotate(90, expand=True),
    "cut to 1.3 face sizes": lambda image, face_box: image.crop(
        CropSpec(margin=1.3).compute_region(face_box, image.size).corners
    ),
}


def encode_jpeg(image: Image.Image) -> bytes:
    image.save(content := BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def find_verdict_flips(scorer: spooflens.Scorer, file: Path, label: str) -> list[str] | None:
    """Return the names of the edits that flip the verdict, or None if the unedited verdict is wrong."""
    original = scorer.score(file)[0]
    if original.verdict != label:
        return None
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    verdicts = {name: scorer.score(encode_jpeg(edit(image, original.box)))[0].verdict for name, edit in EDITS.items()}
    return [name for name, verdict in verdicts.items() if (verdict == LIVE) != (label == LIVE)]


def main() -> None:
    parser = create_dataset_parser(__doc__)
    parser.add_argument("--max-images", type=int, default=12, help="for each dataset and class")
    arguments = parser.parse_args()
    scorer, cases = spooflens.Scorer(arguments.model), []
    for _, files in iter_labeled_files(arguments.directory, arguments.sets):
        for label, paths in files.items():
            image_paths = [path for path in paths if path.suffix.lower() in Image.registered_extensions()]
            rows = np.linspace(0, len(image_paths) - 1, min(len(image_paths), arguments.max_images)).round().astype(int)
            cases += [(image_paths[row], label) for row in rows]
    correct_counts, flip_counts = Counter(), Counter()
    for (_, label), names in zip(
        cases, map_in_parallel(lambda case: find_verdict_flips(scorer, *case), cases), strict=True
    ):
        correct_counts[label] += names is not None
        flip_counts.update((label, name) for name in names or ())
    print(f"{'':24}{'live faces lost':>18}{'attacks that pass':>20}")
    for name in EDITS:
        live, spoof = (f"{flip_counts[label, name]} of {correct_counts[label]}" for label in (LIVE, SPOOF))
        print(f"{name:24}{live:>18}{spoof:>20}")


if __name__ == "__main__":
    main()
