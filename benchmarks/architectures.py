"""PyTorch networks for export_models.py. Between them they have the patterns that real exports bring."""

import math
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F


def layer(inputs, outputs, size=1, stride=1, groups=1, activation=nn.ReLU):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


def classifier(channels, classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


class Residual(nn.Module):
    def __init__(self, *body, shortcut=None):
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class Apply(nn.Module):
    """A function of some modules and the inputs, as a module."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def resnet50():
    blocks, channels = [layer(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for width, count, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in [first_stride] + [1] * (count - 1):
            body = layer(channels, width), layer(width, width, 3, stride), layer(width, 4 * width, 1, 1, 1, nn.Identity)
            shortcut = None if channels == 4 * width else layer(channels, 4 * width, 1, stride, 1, nn.Identity)
            blocks += [Residual(*body, shortcut=shortcut), nn.ReLU()]
            channels = 4 * width
    return nn.Sequential(*blocks, classifier(channels, 1000)), [torch.randn(1, 3, 224, 224)]


def inverted(inputs, outputs, expansion, stride, size=3, activation=nn.ReLU6, gate=None):
    wide = inputs * expansion
    body = [layer(inputs, wide, activation=activation)] * (expansion > 1)
    body += [layer(wide, wide, size, stride, wide, activation), *([gate(wide)] if gate else [])]
    body.append(layer(wide, outputs, activation=nn.Identity))
    return Residual(*body) if stride == 1 and inputs == outputs else nn.Sequential(*body)


def mobilenet_v2():
    blocks, channels = [layer(3, 32, 3, 2, activation=nn.ReLU6)], 32
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for expansion, width, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            blocks.append(inverted(channels, width, expansion, stride))
            channels = width
    head = layer(channels, 1280, activation=nn.ReLU6), classifier(1280, 1000)
    return nn.Sequential(*blocks, *head), [torch.randn(1, 3, 224, 224)]


def mobilenet_v3():
    def gate(channels):
        squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, 8, 1), nn.ReLU()
        return Apply(lambda f, x: x * f(x), nn.Sequential(*squeeze, nn.Conv2d(8, channels, 1), nn.Hardsigmoid()))

    stages = (16, 16, 1, 2, 3), (16, 24, 4, 2, 5), (24, 24, 3, 1, 5), (24, 40, 4, 2, 3)
    blocks = [inverted(*stage, nn.Hardswish, gate) for stage in stages]
    return nn.Sequential(layer(3, 16, 3, 2, 1, nn.Hardswish), *blocks, classifier(40, 10)), [torch.randn(1, 3, 96, 96)]


def shufflenet():
    def unit(branch, x):
        kept, changed = x.chunk(2, 1)
        y = torch.cat([kept, branch(changed)], 1)
        return y.view(1, 2, -1, *y.shape[2:]).transpose(1, 2).reshape(y.shape)

    units = [Apply(unit, nn.Sequential(layer(24, 24), layer(24, 24, 3, 1, 24), layer(24, 24))) for _ in range(3)]
    stem = layer(3, 48, 3, 2), nn.MaxPool2d(3, 2, ceil_mode=True)
    return nn.Sequential(*stem, *units, layer(48, 96), classifier(96, 10)), [torch.randn(1, 3, 64, 64)]


def densenet():
    def unit(channels):
        grown = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(), layer(channels, 32), nn.Conv2d(32, 16, 3, padding=1))
        return Apply(lambda f, x: torch.cat([x, f(x)], 1), grown)

    head = nn.AvgPool2d(4), nn.Flatten(), nn.Linear(80 * 16, 10)
    return nn.Sequential(layer(3, 32, 3, 2), unit(32), unit(48), unit(64), *head), [torch.randn(1, 3, 32, 32)]


def convnext():
    def channel_norm(x):
        centered = x - x.mean(1, keepdim=True)
        return centered / torch.sqrt(centered.pow(2).mean(1, keepdim=True) + 1e-6)

    def block():
        mlp = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 192), nn.GELU(), nn.Linear(192, 48))
        mixer = Apply(lambda f, x: (f(x.permute(0, 2, 3, 1)) * 0.3).permute(0, 3, 1, 2), mlp)
        return Residual(nn.Conv2d(48, 48, 7, padding=3, groups=48), mixer)

    stem = nn.Conv2d(3, 48, 4, 4), Apply(channel_norm)
    return nn.Sequential(*stem, block(), block(), classifier(48, 10)), [torch.randn(1, 3, 64, 64)]


def vit():
    def forward(patches, tokens, encoder, head, x):
        sequence = torch.cat([tokens.weight[None, :1], patches(x).flatten(2).transpose(1, 2)], 1)
        return head(encoder(sequence + tokens.weight[1:])[:, 0])

    blocks = [nn.TransformerEncoderLayer(64, 4, 128, 0, "gelu", batch_first=True, norm_first=True) for _ in range(2)]
    parts = nn.Conv2d(3, 64, 8, 8), nn.Embedding(38, 64), nn.Sequential(*blocks), nn.Linear(64, 10)
    return Apply(forward, *parts), [torch.randn(1, 3, 48, 48)]


def llama():
    """One decoding step, with rotary positions, grouped queries and a cache."""

    def norm(x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)

    def rotated(x, position):
        angle = (position[:, None] * torch.exp(torch.arange(8) * -math.log(1e4) / 8)).repeat(1, 2)
        return x * angle.cos() + torch.cat([-x[..., 8:], x[..., :8]], -1) * angle.sin()

    def forward(embed, query, key, value, mix, gate, up, down, head, token, position, keys, values):
        x = embed(token)
        q, k, v = (f(norm(x)).view(1, 1, -1, 16).transpose(1, 2) for f in (query, key, value))
        keys, values = torch.cat([keys[:, :, 1:], rotated(k, position)], 2), torch.cat([values[:, :, 1:], v], 2)
        shared = (cache[:, :, None].expand(1, 2, 2, 32, 16).reshape(1, 4, 32, 16) for cache in (keys, values))
        x = x + mix(F.scaled_dot_product_attention(rotated(q, position), *shared).transpose(1, 2).flatten(2))
        return head(norm(x + down(F.silu(gate(norm(x))) * up(norm(x))))), keys, values

    sizes = (64, 64), (64, 32), (64, 32), (64, 64), (64, 160), (64, 160), (160, 64), (64, 256)
    network = Apply(forward, nn.Embedding(256, 64), *(nn.Linear(*size, bias=False) for size in sizes))
    return network, [torch.randint(256, (1, 1)), torch.randint(99, (1,)), *torch.randn(2, 1, 2, 32, 16)]


def conformer():
    def forward(feed, norm, attention, convolution, x):
        x = x + 0.5 * feed(x)
        x = x + attention(*[norm(x)] * 3, need_weights=False)[0]
        return (x + convolution(x.transpose(1, 2)).transpose(1, 2)).log_softmax(-1)

    feed = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 96), nn.SiLU(), nn.Linear(96, 48))
    depthwise = nn.Conv1d(48, 48, 15, padding=7, groups=48), nn.BatchNorm1d(48), nn.SiLU()
    convolution = nn.Sequential(nn.Conv1d(48, 96, 1), nn.GLU(1), *depthwise, nn.Conv1d(48, 48, 1))
    attention = nn.MultiheadAttention(48, 3, batch_first=True)
    return Apply(forward, feed, nn.LayerNorm(48), attention, convolution), [torch.randn(1, 25, 48)]


def crnn():
    def forward(features, recurrent, head, x):
        return head(recurrent(features(x).flatten(1, 2).permute(2, 0, 1))[0]).softmax(-1)

    features = nn.Sequential(layer(1, 16, 3), nn.MaxPool2d(2), layer(16, 32, 3), nn.MaxPool2d((4, 2)))
    recurrent = nn.GRU(64, 24, 2, bidirectional=True)
    return Apply(forward, features, recurrent, nn.Linear(48, 11)), [torch.randn(1, 1, 16, 64)]


def yolo():
    def forward(stem, deeper, merge, head, x):
        fine = stem(x)
        coarse = deeper(fine)
        pooled = [coarse, F.max_pool2d(coarse, 5, 1, 2), F.max_pool2d(coarse, 9, 1, 4)]
        y = head(torch.cat([F.interpolate(merge(torch.cat(pooled, 1)), scale_factor=2.0), fine], 1))
        y = y.view(1, 3, 9, 16, 16).permute(0, 1, 3, 4, 2).sigmoid()
        grid = torch.stack(torch.meshgrid(torch.arange(16.0), torch.arange(16.0), indexing="xy"), -1)
        return torch.cat([(y[..., :2] * 2 + grid) * 4, (y[..., 2:4] * 2) ** 2 * 9, y[..., 4:]], -1).view(1, -1, 9)

    stem = nn.Sequential(layer(3, 16, 3, 2, 1, nn.SiLU), layer(16, 32, 3, 2, 1, nn.SiLU))
    parts = stem, layer(32, 32, 3, 2, 1, nn.SiLU), layer(96, 32, activation=nn.SiLU), nn.Conv2d(64, 27, 1)
    return Apply(forward, *parts), [torch.rand(1, 3, 64, 64)]


def mixer():
    def mlp(size):
        return nn.Sequential(nn.Linear(size, 2 * size), nn.GELU("tanh"), nn.Linear(2 * size, size))

    def block():
        across = Apply(lambda f, x: f(x.transpose(1, 2)).transpose(1, 2), mlp(16))
        return nn.Sequential(Residual(nn.LayerNorm(40), across), Residual(nn.LayerNorm(40), mlp(40)))

    patches = Apply(lambda f, x: f(F.pixel_unshuffle(x, 8).flatten(2).transpose(1, 2)), nn.Linear(192, 40))
    head = Apply(lambda f, x: f(x.mean(1)), nn.Linear(40, 10))
    return nn.Sequential(patches, block(), block(), head), [torch.randn(1, 3, 32, 32)]


def vocoder():
    def stage(channels):
        dilated = nn.LeakyReLU(0.1), nn.Conv1d(channels // 2, channels // 2, 3, dilation=3, padding=3)
        return nn.Sequential(
            nn.LeakyReLU(0.1), nn.ConvTranspose1d(channels, channels // 2, 8, 4, 2), Residual(*dilated)
        )

    first = nn.Conv1d(20, 64, 7, padding=3, padding_mode="reflect")
    return nn.Sequential(first, stage(64), stage(32), nn.Conv1d(16, 1, 7, padding=3), nn.Tanh()), [
        torch.randn(1, 20, 12)
    ]


def pointnet():
    def shared(*sizes):
        layers = [(nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(sizes)]
        return nn.Sequential(*(part for parts in layers for part in parts))

    def forward(first, turn, second, head, x):
        x = torch.bmm(turn(first(x).amax(2)).view(1, 3, 3) + torch.eye(3), x)
        return F.normalize(head(second(x).amax(2)))

    parts = shared(3, 32, 64), nn.Linear(64, 9), shared(3, 32, 128), nn.Linear(128, 16)
    return Apply(forward, *parts), [torch.randn(1, 3, 200)]


def video():
    first = nn.Conv3d(3, 16, (1, 3, 3), (1, 2, 2), (0, 1, 1)), nn.GroupNorm(4, 16), nn.ELU()
    second = nn.Conv3d(16, 24, (3, 1, 1), padding=(1, 0, 0)), nn.BatchNorm3d(24), nn.Mish(), nn.MaxPool3d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(24 * 3 * 16, 5)), [torch.randn(1, 3, 6, 16, 16)]


LARGE = [resnet50, mobilenet_v2]
SMALL = [
    mobilenet_v3,
    shufflenet,
    densenet,
    convnext,
    vit,
    llama,
    conformer,
    crnn,
    yolo,
    mixer,
    vocoder,
    pointnet,
    video,
]
