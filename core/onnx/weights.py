"""A network's weights as NumPy arrays, under their torch `state_dict` names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.checkpoints.position_embeddings import resize_position_embeddings

WeightReaders = Mapping[str, Callable[[], NDArray]]

CLIP_BLOCKS = "visual.transformer.resblocks."
CLIP_PREFIX_MAP = {
    "visual.conv1.": "image.patches.",
    "visual.class_embedding": "image.class_embedding",
    "visual.positional_embedding": "image.positions",
    "visual.ln_pre.": "image.norm.",
    CLIP_BLOCKS: "image.blocks.",
    "visual.ln_post.": "head.readout.norm.",
    "visual.proj": "head.readout.projection",
    "token_embedding.": "text.words.",
    "positional_embedding": "text.positions",
    "transformer.resblocks.": "text.blocks.",
    "ln_final.": "text.norm.",
    "text_projection": "text.projection",
}


@dataclass(frozen=True)
class LazyWeights:
    """Weights that are read on access, as float32. `weights / "head"` selects those of the submodule `head`."""

    readers: WeightReaders
    prefix: str = ""

    def __truediv__(self, module: str | int) -> "LazyWeights":
        return LazyWeights(self.readers, f"{self.prefix}{module}.")

    def __getitem__(self, name: str) -> NDArray:
        return np.asarray(self.readers[self.prefix + name](), np.float32)

    def __contains__(self, name: str) -> bool:
        full_name = self.prefix + name
        return full_name in self.readers or any(key.startswith(f"{full_name}.") for key in self.readers)

    def list_children(self) -> list["LazyWeights"]:
        """Return the weights of each child of a `ModuleList` or `Sequential`."""
        return [self / index for index in range(next(index for index in count() if str(index) not in self))]


def load_cfpl_weights(file: Path, backbone: Path, config: ModelConfig) -> LazyWeights:
    """Return the weights that `load_model` would give, without torch: `file`'s, and `backbone`'s for the rest."""
    backbone_readers, model_readers = _create_readers(backbone), _create_readers(file)
    last_block_prefix = f"{CLIP_BLOCKS}{len((LazyWeights(backbone_readers) / CLIP_BLOCKS[:-1]).list_children()) - 1}."
    shared = {} if config.adapted else _rename_prefixes(model_readers, {"last_block.": "head.readout.block."})
    named = _rename_prefixes(backbone_readers, {last_block_prefix: "last_block."} | CLIP_PREFIX_MAP) | _rename_prefixes(
        backbone_readers, {last_block_prefix: "head.readout.block."}
    )
    if config.grid:
        named["image.positions"] = partial(
            resize_position_embeddings, LazyWeights(named)["image.positions"], config.grid
        )
    return LazyWeights(named | shared | model_readers)


def _create_readers(file: Path) -> dict[str, Callable[[], NDArray]]:
    opened = safe_open(file, framework="numpy")
    return {name: partial(opened.get_tensor, name) for name in opened.keys()}  # noqa: SIM118 (not a dict)


def _rename_prefixes(readers: WeightReaders, prefixes: dict[str, str]) -> dict[str, Callable[[], NDArray]]:
    """Replace the first matching prefix of each name. Names that match no prefix are dropped."""
    matched_prefixes = {name: next(filter(name.startswith, prefixes), None) for name in readers}
    return {
        prefixes[prefix] + name.removeprefix(prefix): readers[name]
        for name, prefix in matched_prefixes.items()
        if prefix
    }
