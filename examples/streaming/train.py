"""Trains a recurrent detector of a 1 kHz beep in noise, on made-up audio at 8 kHz, and exports one step of it.

Usage: python train.py FOLDER, which gets beep.onnx. A frame is too short and noisy to tell from alone.
"""

import sys
from pathlib import Path

import torch
from torch import nn

FRAME, WIDTH, FRAMES, BATCH = 16, 16, 48, 64


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Linear(FRAME, WIDTH)
        self.memory = nn.GRU(WIDTH, WIDTH)
        self.decision = nn.Linear(WIDTH, 1)

    def forward(self, audio, state=None):
        hidden, state = self.memory(self.filters(audio).abs(), state)
        return self.decision(hidden).sigmoid(), state


def recordings():
    """In each, the beep starts or stops once."""
    beeping = (torch.arange(FRAMES)[:, None] < torch.randint(FRAMES, (BATCH,))) ^ (torch.rand(BATCH) < 0.5)
    tone = torch.sin(2 * torch.pi * (torch.arange(FRAME) / 8 + torch.rand(BATCH, 1)))
    noise = 2 * torch.rand(FRAMES, BATCH, FRAME) - 1
    return noise + 0.5 * tone * beeping[..., None], beeping[..., None].float()


torch.manual_seed(0)
detector = Detector()
optimizer = torch.optim.Adam(detector.parameters(), 1e-2)
for _ in range(300):
    audio, beeping = recordings()
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy(detector(audio)[0], beeping).backward()
    optimizer.step()

audio, beeping = recordings()
print(f"{(detector(audio)[0].round() == beeping).float().mean():.1%} of fresh frames are right")

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
names = {"input_names": ["audio", "state"], "output_names": ["beeping", "next_state"]}
one_frame = (torch.zeros(1, 1, FRAME), torch.zeros(1, 1, WIDTH))
torch.onnx.export(detector.eval(), one_frame, folder / "beep.onnx", opset_version=17, dynamo=False, **names)
