"""Export of attribution maps as PNG files, with a caption and a color bar."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from spooflens.app.presentation.overlays import OPACITY, add_color_bar, paste_overlay, render_overlay
from spooflens.app.services.explanations.explain import FaceExplainer
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.labels import Label
from spooflens.explain.attribution.registry import METHODS, Attribution


@dataclass(frozen=True)
class MapFile:
    """A written map. The fields are the output columns of `spooflens explain`."""

    file: Path
    face: int
    """The face number, from 1 for the largest face."""
    method: str
    map: str
    verdict: Label
    p_live: float


def write_maps(
    explained: Iterable[tuple[int, FaceExplainer, Attribution]],
    output_directory: Path,
    prefix: str,
    opacity: float = OPACITY,
    crop_only: bool = False,
) -> Iterator[MapFile]:
    """Write one PNG file per face, method and map, and yield a record of each."""
    for face, case, explanation in explained:
        for name in explanation.maps:
            file = output_directory / f"{prefix}-face{face}-{explanation.method}-{name.replace(' ', '')}.png"
            with atomic_write(file) as temporary_path:
                _render_map(case, explanation, name, opacity, crop_only).save(temporary_path)
            yield MapFile(file, face, explanation.method, name, case.score.verdict, case.score.p_live)


def _render_map(
    case: FaceExplainer, explanation: Attribution, name: str, opacity: float, crop_only: bool
) -> Image.Image:
    method, image = METHODS[explanation.method], render_overlay(case.face_context.crop, explanation, name, opacity)
    if method.spatial and not crop_only:
        image = paste_overlay(image, case.face_context.image, case.face_context.region)
    caption = f"{method.title}: {name}. Verdict {case.score.verdict}, p_live {case.score.p_live:.3f}"
    return add_color_bar(image, explanation, name, caption)
