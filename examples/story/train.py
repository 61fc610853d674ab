"""Trains a small transformer on made-up stories, and exports it with its past keys and values, as optimum does.

Usage: python train.py FOLDER, which gets story.onnx and words.txt.
"""

import random
import sys
from pathlib import Path

import torch
from torch import nn

WIDTH, HEADS, LAYERS, LONGEST = 32, 4, 2, 64
STORY = (
    "a {animal} named {name} found a {thing} by the {place} . {name} took the {thing} home , "
    "and the {animal} never went back to the {place} . <end>"
)
CHOICES = {
    "animal": ["fox", "owl", "bear", "mouse", "crow"],
    "name": ["Ada", "Ben", "Cleo", "Dov", "Eve"],
    "thing": ["key", "drum", "coin", "lamp", "map"],
    "place": ["river", "mill", "bridge", "well", "gate"],
}
WORDS = list(dict.fromkeys(["<end>", *(w for w in STORY.split() if "{" not in w), *sum(CHOICES.values(), [])]))  # noqa: RUF017


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, x, visible, keys, values):
        query, key, value = (
            part.unflatten(-1, (HEADS, WIDTH // HEADS)).transpose(1, 2) for part in self.project(x).split(WIDTH, -1)
        )
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        weights = (query @ keys.transpose(2, 3) / (WIDTH // HEADS) ** 0.5).where(visible, -1e9).softmax(-1)
        x = x + self.merge((weights @ values).transpose(1, 2).flatten(2))
        return x + self.mix(x), keys, values


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(len(WORDS), WIDTH), nn.Embedding(LONGEST, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.scores = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(WORDS)))

    def forward(self, tokens, mask, positions, *past):
        x, present = self.words(tokens) + self.positions(positions), []
        visible = (torch.arange(mask.shape[1]) <= positions[:, None, :, None]) & (mask[:, None, None] > 0)
        for block, keys, values in zip(self.blocks, past[::2], past[1::2], strict=True):
            x, *cache = block(x, visible, keys, values)
            present += cache
        return self.scores(x), *present


def stories(count):
    texts = [STORY.format(**{slot: random.choice(words) for slot, words in CHOICES.items()}) for _ in range(count)]
    return torch.tensor([[WORDS.index(word) for word in text.split()] for text in texts])


def inputs_for(tokens, past=0):
    count, length = tokens.shape
    mask, positions = torch.ones(count, past + length, dtype=torch.int64), torch.arange(past, past + length)[None]
    return tokens, mask, positions, *(torch.zeros(count, HEADS, past, WIDTH // HEADS) for _ in range(2 * LAYERS))


random.seed(0)
torch.manual_seed(0)
decoder = Decoder()
optimizer = torch.optim.Adam(decoder.parameters(), 5e-3)
for _ in range(300):
    tokens = stories(32)
    optimizer.zero_grad()
    nn.functional.cross_entropy(decoder(*inputs_for(tokens[:, :-1]))[0].transpose(1, 2), tokens[:, 1:]).backward()
    optimizer.step()

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
(folder / "words.txt").write_text("".join(f"{word}\n" for word in WORDS))
caches = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
axes = {"input_ids": {1: "new"}, "attention_mask": {1: "total"}, "position_ids": {1: "new"}}
axes |= {f"past_key_values.{cache}": {2: "past"} for cache in caches}
names = {"input_names": list(axes), "output_names": ["logits", *(f"present.{cache}" for cache in caches)]}
example = inputs_for(stories(1)[:, :3], past=2)
torch.onnx.export(
    decoder.eval(), example, folder / "story.onnx", opset_version=17, dynamo=False, dynamic_axes=axes, **names
)
