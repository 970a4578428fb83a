"""The ResNet-18 that 3A-TTA was published on (Huang et al., BMVC 2023)."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet18

from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.checkpoints.model_config import IMAGENET_MEAN, IMAGENET_STD, ModelConfig
from spooflens.core.models.base import Head, HeadOutput, Network, Tensors


class ResNetHead(Head):
    """The last residual stage, global average pooling and the authors' three linear layers."""

    signed_activation = False

    def __init__(self, layer4: nn.Module) -> None:
        super().__init__()
        self.layer4 = layer4
        self.classifier = nn.Sequential(nn.Linear(512, 128), nn.Linear(128, 64), nn.Linear(64, 2))

    def forward(self, inputs: Tensors) -> HeadOutput:
        activation = self.layer4(inputs["layer3"])
        feature = activation.mean(dim=(2, 3))
        return HeadOutput(self.classifier(feature), feature, feature, activation)


class ResNet18(Network):
    """A ResNet-18 whose trunk ends after `layer3`."""

    head: ResNetHead

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        with torch.device("meta"):
            net = resnet18()
        net.load_state_dict(load_file(fetch_backbone(config.backbone)), assign=True)
        net.requires_grad_(False)
        stem = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool)
        self.layers = nn.Sequential(stem, net.layer1, net.layer2, net.layer3)
        self.head = ResNetHead(net.layer4)

    def preprocess(self, crops: Tensor) -> Tensor:
        pixels = crops.float()
        if self.config.imagenet_pixels:
            pixels = (pixels - pixels.new_tensor(IMAGENET_MEAN)) / pixels.new_tensor(IMAGENET_STD)
            return pixels.permute(0, 3, 1, 2)
        # Min-max scaling per image. The authors scale per batch, which makes a score depend on the rest of the batch.
        low, high = pixels.amin(dim=(1, 2, 3), keepdim=True), pixels.amax(dim=(1, 2, 3), keepdim=True)
        return ((pixels - low) / (high - low).clamp(min=1)).permute(0, 3, 1, 2)

    def trunk(self, pixels: Tensor) -> Tensors:
        return {"layer3": self.layers(pixels)}

    def get_image_encoder_modules(self) -> tuple[nn.Module, nn.Module]:
        return self.layers, self.head.layer4
