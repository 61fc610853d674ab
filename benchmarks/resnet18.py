"""timm's pretrained ResNet-18, and some pictures for it."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images
from torch.nn import functional

SIDE = 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ResNet18(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def layer(self, x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = self.weights[f"{conv}.weight"]
        statistics = (self.weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(
            functional.conv2d(x, kernel, None, stride, int(kernel.shape[-1]) // 2), *statistics
        )

    def block(self, x: torch.Tensor, name: str) -> torch.Tensor:
        shrinks = f"{name}.downsample.0.weight" in self.weights
        shortcut = self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x
        hidden = self.layer(x, f"{name}.conv1", f"{name}.bn1", 1 + shrinks).relu()
        return (self.layer(hidden, f"{name}.conv2", f"{name}.bn2") + shortcut).relu()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage, block in np.ndindex(4, 2):
            x = self.block(x, f"layer{stage + 1}.{block}")
        return functional.linear(x.mean((2, 3)), self.weights["fc.weight"], self.weights["fc.bias"])


def export(path: Path) -> None:
    torch.onnx.export(ResNet18().eval(), (torch.zeros(1, 3, SIDE, SIDE),), path, input_names=["x"], dynamo=False)


def crops(count: int) -> np.ndarray:
    random, photos = np.random.default_rng(0), load_sample_images().images

    def crop(photo: np.ndarray) -> torch.Tensor:
        side = random.integers(SIDE // 2, min(photo.shape[:2]))
        top, left = random.integers(np.subtract(photo.shape[:2], side))
        square = (photo[top : top + side, left : left + side] / 255 - MEAN) / DEVIATION
        return functional.interpolate(torch.tensor(square).float().permute(2, 0, 1)[None], SIDE, mode="bilinear")

    return np.stack([crop(photos[k % len(photos)]) for k in range(count)])
