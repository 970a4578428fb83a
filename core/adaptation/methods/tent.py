"""Tent (Wang et al. 2021): entropy minimization over the scale and shift of every normalization layer."""

import torch
from torch import nn

from spooflens.core.adaptation.adapter import Adapter, GradientSettings, OnlineOptimizer, Outcome
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.losses import compute_entropy
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import Network, compute_live_logit
from spooflens.core.models.trained_model import TrainedModel


def _get_norm_layers(network: Network) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d | nn.LayerNorm)]


def _copy_norm_layers(network: Network) -> Network:
    return network.copy_with_shared_weights(
        copied_weights=[weight for norm in _get_norm_layers(network) for weight in norm.parameters()]
    )


class TentAdapter(Adapter):
    """Also trains the trunk's normalization layers, so each batch runs through the full network again."""

    class Settings(GradientSettings):
        pass

    def __init__(self, source: TrainedModel, engine: Engine, settings: Settings) -> None:
        super().__init__(source, engine, settings)
        self.network = _copy_norm_layers(source.network)
        norms = _get_norm_layers(self.network)
        for norm in norms:
            norm.train()  # BatchNorm uses batch statistics, and updates the running statistics that a saved model uses
        self.optimizer = OnlineOptimizer(
            (weight for norm in norms for weight in norm.parameters()), settings.learning_rate
        )

    @torch.enable_grad()
    def step(self, batch: StreamBatch) -> Outcome:
        with self.engine.create_gradient_autocast():
            inputs = self.network.neck(self.network.trunk(self.network.preprocess_crops(batch.crops)))
        head_output = self.network.head({name: tensor.float() for name, tensor in inputs.items()})
        logits = compute_live_logit(head_output.logits) - self.source.threshold_logit
        outcome = Outcome(logits.detach(), head_output.feature.detach())
        self.optimizer.step(outcome, {"entropy": compute_entropy(logits)})
        return outcome

    def model(self) -> TrainedModel:
        network = _copy_norm_layers(self.network).eval().requires_grad_(False)
        return TrainedModel(network, self.source.threshold, self.source.provenance)
