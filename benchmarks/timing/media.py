"""Large and crowded files through each interface (Linux).

    python -m benchmarks.timing.media PHOTO [--model starter] [--keep FOLDER]

The files are made from PHOTO, a camera's frame with one face.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count, product
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

import spooflens
from benchmarks.timing.interfaces import COMMAND, post_all, start_service
from benchmarks.timing.measurement import measure_command
from spooflens.core.media.image_io import read_image


def add_grain(image: Image.Image) -> Image.Image:
    """An enlarged picture is smoother than a camera's, and would decode too quickly."""
    grain = np.random.default_rng(0).integers(-6, 7, (image.height, image.width, 1), np.int16)
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def write_group(photo: Image.Image, file: Path) -> None:
    group, one = Image.new("RGB", (4000, 3000)), ImageOps.fit(photo, (1000, 1000))
    for corner in product(range(0, 4000, 1000), range(0, 3000, 1000)):
        group.paste(one, corner)
    add_grain(group).save(file, quality=92)


def write_minute_video(photo: Image.Image, file: Path) -> None:
    """Two seconds of a drifting picture, over and over, with a keyframe in each second as phones write."""
    scene = np.asarray(add_grain(ImageOps.fit(photo, (1980, 1080))))
    with av.open(part := file.with_suffix(".part.mp4"), "w") as video:
        stream = video.add_stream("libx264", 30, {"preset": "veryfast", "g": "30", "b": "12M"}, width=1920, height=1080)
        for number in range(60):
            left = 2 * abs(number - 30)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, left : left + 1920].copy())))
        video.mux(stream.encode())
    with av.open(file, "w") as video:
        for repeat in range(30):
            with av.open(part) as source:
                stream = video.streams[0] if repeat else video.add_stream_from_template(source.streams[0])
                for packet in source.demux():
                    if packet.size:
                        shift = round(2 * repeat / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        video.mux(packet)
    part.unlink()


def write_large_photo(photo: Image.Image, file: Path) -> None:
    options = {"quality": 92} if file.suffix == ".jpg" else {"quality": 50, "enc_params": {"preset": "ultrafast"}}
    add_grain(ImageOps.fit(photo, (4000, 3000))).save(file, **options)


FILES = {
    "12MP.jpg": write_large_photo,
    "12MP.heic": write_large_photo,
    "12-faces.jpg": write_group,
    "1080p-minute.mp4": write_minute_video,
}


def measure_seconds(work: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    work()
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the files for the next run")
    arguments = parser.parse_args()
    photo, scorer, names = read_image(arguments.photo).image, spooflens.Scorer(arguments.model), map(str, count())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPOOFLENS_HOME"] = f"{scratch}/home"

        def import_directory(directory: Path) -> None:
            spooflens.import_dataset(spooflens.Workspace(), directory, next(names))

        with start_service(arguments.model) as (_, port):
            for name, write in FILES.items():
                if not (file := Path(arguments.keep or scratch, name.replace(".", "-"), "live", name)).exists():
                    file.parent.mkdir(parents=True)
                    write(photo, file)
                work = {
                    "library": partial(scorer.score, file),
                    "HTTP": partial(post_all, port, [file.read_bytes()]),
                    "import": partial(import_directory, file.parent),
                }
                rounds = 1 if name.endswith(".mp4") else 3
                durations = [
                    f"{interface} {min(measure_seconds(task) for _ in range(rounds)):.2f} s"
                    for interface, task in work.items()
                ]
                command_seconds, peak = measure_command([*COMMAND, "score", file, "--model", arguments.model])
                print(f"{name}: {', '.join(durations)}, command {command_seconds:.1f} s and {peak} MiB", flush=True)


if __name__ == "__main__":
    main()
