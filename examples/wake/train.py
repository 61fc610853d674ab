"""Trains a detector of a rising whistle on half a second of made-up audio at 8 kHz, and exports the whole window.

Usage: python train.py FOLDER, which gets wake.onnx. Nothing here knows that the model will be streamed.
"""

import sys
from pathlib import Path

import torch
from torch import nn

RATE, WINDOW, WHISTLE, BATCH = 8000, 4096, 2048, 64
FRAME, HOP, WIDTH = 128, 128, 16


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("taper", torch.hann_window(FRAME))
        self.layers = nn.Sequential(
            nn.Conv1d(FRAME // 2 + 1, WIDTH, 3),
            nn.ReLU(),
            nn.Conv1d(WIDTH, WIDTH, 3, dilation=2),
            nn.ReLU(),
            nn.Conv1d(WIDTH, WIDTH, 3, dilation=4),
            nn.ReLU(),
        )
        self.decision = nn.Linear(WIDTH, 1)

    def forward(self, audio):
        bins = torch.stft(audio, FRAME, HOP, window=self.taper, center=False, return_complex=False)
        loudness = (bins.square().sum(-1) + 1).log()
        return self.decision(self.layers(loudness).amax(-1)).sigmoid()


def recordings():
    """Noise, with a whistle somewhere that rises, falls, holds its pitch or is silent."""
    time = (torch.arange(WINDOW) - torch.randint(WINDOW - WHISTLE, (BATCH, 1))) / RATE
    kind = torch.randint(5, (BATCH, 1))
    sweep = torch.tensor([4000, 4000, -4000, 0, 0])[kind] * (0.8 + 0.4 * torch.rand(BATCH, 1))
    pitch = 1300 + 400 * torch.rand(BATCH, 1) - sweep * WHISTLE / RATE / 2
    whistle = torch.sin(2 * torch.pi * (pitch + sweep * time / 2) * time) * (0.2 + 0.4 * torch.rand(BATCH, 1))
    sounds = (time >= 0) & (time < WHISTLE / RATE) & (kind < 4)
    return 0.5 * torch.rand(BATCH, WINDOW) - 0.25 + whistle * sounds, (kind < 2).float()


torch.manual_seed(0)
detector = Detector()
optimizer = torch.optim.Adam(detector.parameters(), 3e-3, weight_decay=1e-4)
for _ in range(400):
    audio, rising = recordings()
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy(detector(audio), rising).backward()
    optimizer.step()

audio, rising = recordings()
print(f"{(detector(audio).round() == rising).float().mean():.1%} of fresh windows are right")

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
names = {"input_names": ["audio"], "output_names": ["rising"]}
torch.onnx.export(detector.eval(), audio[:1], folder / "wake.onnx", opset_version=17, dynamo=False, **names)
