"""The library, the HTTP service and `import` against scoring a folder, in turns within one run (Unix).

    python -m benchmarks.timing.interfaces FOLDER [--model starter] [--pictures 120] [--rounds 3]
    python -m benchmarks.timing.interfaces FOLDER --requests 10000     the service's memory, in place of times
    python -m benchmarks.timing.interfaces FOLDER --listed 1000000     the memory of `score --from-list`

FOLDER holds photos, which are scored as JPEG files of at most 640 × 480 pixels.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median

import psutil
from PIL import ImageOps

import spooflens
from spooflens.core.media.image_io import read_image
from spooflens.core.media.video.frame_sampling import select_evenly
from spooflens.core.utils.file_search import IMAGE_SUFFIXES, find_files

CLIENTS = 4
COMMAND = [sys.executable, "-m", "spooflens"]
FACE_INTERVAL = 1000  # of listed files; the others are missing, or a million would take hours


def write_downscaled_copies(source: Path, directory: Path, max_count: int) -> list[Path]:
    files = list(find_files(source, IMAGE_SUFFIXES))
    directory.mkdir()
    for number, index in enumerate(select_evenly(len(files), max_count)):
        image = read_image(files[index]).image
        size = (640, 480) if image.width >= image.height else (480, 640)
        ImageOps.contain(image, size).save(directory / f"{number}.jpg", quality=90)
    return sorted(directory.iterdir())


@contextmanager
def start_service(model: str) -> Iterator[tuple[psutil.Process, int]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = ["serve", "--api-only", "--port", str(port), "--model", model]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as server:
        try:
            if not server.stdout or not server.stdout.readline():
                sys.exit("the service did not start")
            yield psutil.Process(server.pid), port
        finally:
            server.terminate()


def post_all(port: int, bodies: list[bytes]) -> None:
    waiting = iter(bodies)

    def run_client(_: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for body in waiting:
                connection.request("POST", "/v1/score", body)
                response = connection.getresponse()
                if (text := response.read()) and response.status != 200:
                    raise RuntimeError(text)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(run_client, range(CLIENTS)))


def get_cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def time_interfaces(files: list[Path], model: str, rounds: int, **others: Callable[[], object]) -> dict[str, float]:
    """Milliseconds for each picture. The `others` take their turns too."""
    workspace, scorer, names = spooflens.Workspace(), spooflens.Scorer(model), map(str, count())
    bodies = [file.read_bytes() for file in files]
    with start_service(model) as (server, port):
        work: dict[str, Callable[[], object]] = {
            "a folder": lambda: spooflens.Scorer(model, workspace).score(files[0].parent),
            "one call of the library": lambda: [scorer.score(body) for body in bodies],
            f"HTTP with {CLIENTS} clients": lambda: post_all(port, bodies),
            "import": lambda: spooflens.import_dataset(workspace, files[0].parent, next(names)),
            **others,
        }
        durations: dict[str, list[tuple[float, float]]] = {name: [] for name in work}
        for _ in range(rounds + 1):  # the first warms up
            for name, task in work.items():
                start_time, used = time.perf_counter(), get_cpu_seconds(psutil.Process(), server)
                task()
                durations[name].append(
                    (time.perf_counter() - start_time, get_cpu_seconds(psutil.Process(), server) - used)
                )
    each = {
        name: [1000 * median(of) / len(files) for of in zip(*pairs[1:], strict=True)]
        for name, pairs in durations.items()
    }
    for name, (clock, processor) in each.items():
        ratio = clock / each["a folder"][0]
        print(f"{name}: {clock:.1f} ms a picture, {ratio:.2f}× the folder's; {processor:.1f} ms of processor time")
    return {name: clock for name, (clock, _) in each.items()}


def measure_service_memory(files: list[Path], model: str, requests: int) -> None:
    bodies = cycle([file.read_bytes() for file in files])
    with start_service(model) as (server, port):
        for part in range(1, 11):
            post_all(port, list(islice(bodies, requests // 10)))
            print(f"after {part * (requests // 10)} requests: {server.memory_info().rss >> 20} MiB", flush=True)


def measure_list_memory(files: list[Path], model: str, listed: int) -> None:
    listing, output_path, faces = files[0].with_name("list.txt"), files[0].with_name("out.jsonl"), cycle(files)
    with listing.open("w") as lines:
        for number in range(listed):
            print(f"{listing}-{number}.jpg" if number % FACE_INTERVAL else next(faces), file=lines)
    arguments = ["score", "--model", model, "--from-list", str(listing), "--out", str(output_path), "--format", "jsonl"]
    start_time = time.perf_counter()
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        for row, _ in enumerate(child.stdout or ()):
            if row % max(listed // 10, 1) == 0:
                memory = psutil.Process(child.pid).memory_info().rss >> 20
                print(f"row {row + 1}: after {time.perf_counter() - start_time:.1f} s, {memory} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="starter", help="a shipped model or a model file")
    for name, default in {"pictures": 120, "rounds": 3, "requests": 0, "listed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPOOFLENS_HOME"] = f"{scratch}/home"
        files = write_downscaled_copies(arguments.directory, Path(scratch, "live"), arguments.pictures)
        if arguments.requests:
            measure_service_memory(files, arguments.model, arguments.requests)
        elif arguments.listed:
            measure_list_memory(files, arguments.model, arguments.listed)
        else:
            time_interfaces(files, arguments.model, arguments.rounds)


if __name__ == "__main__":
    main()
