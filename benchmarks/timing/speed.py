"""The product against a rival and against CFPL as literally written, in turns within one run (Unix).

    python -m benchmarks.timing.speed [FOLDER] [--rival COMMAND] [--earlier COMMAND] [--parts table agreement methods]

FOLDER holds photos, which are scored as JPEG files of at most 640 × 480 pixels. Without it, the demo's are used.
The rival reads a path from each line of its input, and answers each with a line. `--earlier` starts another release.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import torch

import spooflens
from benchmarks.timing.interfaces import CLIENTS, COMMAND, time_interfaces, write_downscaled_copies
from benchmarks.timing.measurement import measure_command
from spooflens.app.services.datasets.demo import ensure_example_images
from spooflens.core.adaptation.adapter import Outcome
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.registry import find_method
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, STARTER, get_pretrained_model
from spooflens.core.inference.model_loader import LoadedModel, open_model_ref
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import SQUARE_CROP
from spooflens.core.models.base import Tensors
from spooflens.core.models.cfpl.network import Cfpl
from spooflens.core.models.factory import build_network
from spooflens.core.onnx.graph_cache import delete_cached_graphs
from spooflens.core.scoring.face_extraction import extract_faces
from spooflens.core.training.config import resolve_preset
from spooflens.core.training.loop import train
from spooflens.core.training.trunk_cache import TrainingExample
from spooflens.core.utils.parallel import count_usable_cores
from spooflens.data_catalog.datasets.crop_files import write_crop


def time_interleaved(rounds: int, **work: Callable[[], object]) -> dict[str, float]:
    """Median milliseconds of each, after one round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds + 1):
        for name, task in work.items():
            started = time.perf_counter()
            task()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: median(values[1:]) for name, values in times.items()}


def format_ratio(longer: float, shorter: float) -> str:
    return f"{longer / shorter:.2f}× ({longer:.0f} and {shorter:.0f} ms)"


def build_literal_network() -> Cfpl:
    network = Cfpl(resolve_preset("paper")[0]).eval()
    network.text.pad_to_full_length = True
    return network


def time_scoring(files: list[Path], rival: str | None, rounds: int) -> Iterator[str]:
    workspace, others = spooflens.Workspace(), [name for name in PRETRAINED_MODELS if name != STARTER]

    def score_directory(model: str) -> object:
        return spooflens.Scorer(model, workspace).score(files[0].parent)

    def query_rival() -> None:
        assert child.stdin and child.stdout
        for file in files:
            print(file, file=child.stdin, flush=True)
            if not child.stdout.readline():
                raise SystemExit("the rival has stopped")

    work: dict[str, Callable[[], object]] = {f"a folder, {name}": partial(score_directory, name) for name in others}
    with ExitStack() as stack:
        if rival:
            pipe = subprocess.PIPE
            child = stack.enter_context(subprocess.Popen(shlex.split(rival), stdin=pipe, stdout=pipe, text=True))
            work["the rival"] = query_rival
        ms = time_interfaces(files, STARTER, rounds, **work)
    for name in [*(f"a folder, {name}" for name in others), "a folder", "one call of the library"] if rival else []:
        yield f"{name}: {format_ratio(ms[name], ms['the rival'])} the rival's time"
    served = f"HTTP with {CLIENTS} clients"
    yield f"{served}: {ms['a folder'] / ms[served]:.2f}× the folder's throughput"


def time_first_verdict(file: Path, earlier: str | None) -> Iterator[str]:
    commands = {"now": COMMAND}
    if earlier:  # it cannot open this release's workspace
        commands["earlier"] = ["env", f"SPOOFLENS_HOME={os.environ['SPOOFLENS_HOME']}-earlier", *shlex.split(earlier)]
    runs = [{name: measure_command([*command, "score", file]) for name, command in commands.items()} for _ in range(4)]
    taken = {name: median(run[name][0] for run in runs[1:]) for name in commands}
    for name in commands:
        yield f"start to first verdict, {name}: {taken[name]:.2f} s, {runs[-1][name][1]} MiB"
    if earlier:
        yield f"start to first verdict: {taken['now'] / taken['earlier']:.2f}× the earlier release's time"
    delete_cached_graphs(get_pretrained_model().hash)
    yield "the same, with the conversion: {:.1f} s, {} MiB".format(*measure_command([*COMMAND, "score", file]))


def measure_agreement(files: list[Path]) -> Iterator[str]:
    for name in PRETRAINED_MODELS:
        fast, exact = (open_model_ref(get_pretrained_model(name), engine=engine) for engine in (None, "fp32"))
        crops = [track[0].crop for file in files for track in extract_faces(file, [fast.crop_spec]).tracks]
        ours, theirs = (each.scorer.compute_logits(crops) - fast.model_info.threshold_logit for each in (fast, exact))
        same, shift = ((ours >= 0) == (theirs >= 0)).sum(), np.median(np.abs(ours - theirs))
        yield f"{name} on {fast.scorer.engine}: fp32's verdict for {same} of {len(crops)}; median shift {shift:.2f}"


@torch.no_grad()
def time_single_face(crops: list[Crop]) -> Iterator[str]:
    literal, paper, face = build_literal_network(), Engine(build_network(resolve_preset("paper")[0])), crops[:1]
    ms = time_interleaved(
        15, literal=lambda: literal(literal.preprocess_crops(face)), paper=lambda: paper.compute_p_live(face)
    )
    yield f"CFPL ViT-B/16, one face: {format_ratio(ms['literal'], ms['paper'])} as fast as the baseline"


def time_training(crops: list[Crop], directory: Path) -> Iterator[str]:
    examples = [TrainingExample(directory / f"{index}.png", index % 2, "one", directory) for index in range(len(crops))]
    for example, crop in zip(examples, crops, strict=True):
        write_crop(crop, example.crop_file)
    spec, settings = resolve_preset("quick", views=1)
    quick = train(build_network(spec), examples, settings)
    literal = train(build_literal_network(), examples, resolve_preset("paper", steps=10, mixed_precision=False)[1])
    list(islice(quick, 3))  # fills the cache
    ms = time_interleaved(2, literal=lambda: next(literal), quick=lambda: next(quick))
    yield f"a quick training step: {format_ratio(ms['literal'], ms['quick'])} as fast as the baseline"


def time_adaptation(starter: LoadedModel, crops: list[Crop]) -> Iterator[str]:
    inputs, positions = starter.engine.encode(crops), count()

    def make_step_function(method: str) -> Callable[[], object]:
        _, kind, settings = find_method(method)
        adapter = kind(starter.model, starter.engine, settings)

        def step(inputs: Tensors) -> Outcome:
            return adapter.step(
                StreamBatch.from_head_inputs(starter.model, list(islice(positions, len(crops))), crops, inputs)
            )

        if not any(sum(map(len, step(inputs).banks)) == 120 for _ in range(100)):
            raise SystemExit("the bank does not fill: give pictures of both classes")
        return lambda: step(starter.engine.encode(crops))

    ms = time_interleaved(
        7,
        plain=lambda: starter.scorer.compute_p_live(crops),
        guarded=make_step_function("guarded"),
        three_a=make_step_function("3a"),
    )
    for name, title in (("guarded", "guarded"), ("three_a", "3A-TTA")):
        yield f"{title}, bank full: {format_ratio(ms[name], ms['plain'])} the time of scoring its 10 faces"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--rival", metavar="COMMAND")
    parser.add_argument("--earlier", metavar="COMMAND")
    parser.add_argument("--parts", nargs="+", choices=["table", "agreement", "methods"], default=["table"])
    parser.add_argument("--pictures", type=int, default=120)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPOOFLENS_HOME"] = f"{scratch}/home"
        starter = open_model_ref(get_pretrained_model())
        directory = arguments.directory or ensure_example_images(spooflens.Workspace())[0].parent
        files = write_downscaled_copies(directory, Path(scratch, "live"), arguments.pictures)
        some = files[:: max(len(files) // 10, 1)]
        faces = [track[0] for file in some for track in extract_faces(file, [SQUARE_CROP, starter.crop_spec]).tracks]
        squares, own = (
            [face.crops[crop_spec] for face in islice(cycle(faces), 10)]
            for crop_spec in (SQUARE_CROP, starter.crop_spec)
        )
        parts = {
            "table": [
                time_scoring(files, arguments.rival, arguments.rounds),
                time_first_verdict(files[0], arguments.earlier),
                time_single_face(squares),
            ],
            "agreement": [measure_agreement(files)],
            "methods": [time_adaptation(starter, own), time_training(squares, Path(scratch))],
        }
        print(f"engine {starter.scorer.engine}, {count_usable_cores()} cores, {len(files)} pictures")
        for line in (line for name in arguments.parts for lines in parts[name] for line in lines):
            print(line, flush=True)


if __name__ == "__main__":
    main()
