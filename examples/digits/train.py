"""Trains a small CNN on scikit-learn's 8x8 handwritten digits, and exports it.

Usage: python train.py FOLDER. It gets digits.onnx, held_out.npz with labels.npy, and calibration.npy.
The data is from the UCI optical digits set (E. Alpaydin and C. Kaynak, CC BY 4.0).
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)

digits = load_digits()
pixels = (digits.images[:, None] / 16).astype(np.float32)
split = train_test_split(pixels, digits.target, test_size=0.2, random_state=0)
images, held_out, labels, held_out_labels = map(torch.from_numpy, split)


def block(inputs, outputs, size, **settings):
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **settings)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU()]


network = nn.Sequential(
    *block(1, 16, 3),
    *block(16, 16, 3, groups=16),
    *block(16, 32, 1),
    nn.MaxPool2d(2),
    *block(32, 16, 3),
    nn.Flatten(),
    nn.Linear(16 * 4 * 4, 10),
)
optimizer = torch.optim.Adam(network.parameters(), 3e-3)
for _ in range(12):
    for batch in torch.randperm(len(images)).split(32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimizer.step()

classifier = nn.Sequential(network, nn.Softmax(1)).eval()
right = classifier(held_out).argmax(1) == held_out_labels
print(f"{right.sum()} of {len(right)} held-out digits are right")

names = {"input_names": ["image"], "output_names": ["scores"]}
torch.onnx.export(classifier, (images[:1],), folder / "digits.onnx", opset_version=17, dynamo=False, **names)
np.savez_compressed(folder / "held_out.npz", image=held_out.numpy())
np.save(folder / "calibration.npy", images[:200].numpy())
np.save(folder / "labels.npy", held_out_labels.numpy())
