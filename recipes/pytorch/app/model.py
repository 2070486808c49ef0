"""A small model of convolutions and attention, and the made-up pictures that it learns from."""

import math

import torch
from torch import Tensor, nn

DIRECTIONS = 4
SIDE = 16
WIDTH = 32


class Classifier(nn.Module):  # type: ignore[misc]  # The linters go without PyTorch.
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(1, WIDTH, 3, stride=2, padding=1),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(),
            nn.Conv2d(WIDTH, WIDTH, 3, stride=2, padding=1),
        )
        self.attention = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, DIRECTIONS)

    def forward(self, pictures: Tensor) -> Tensor:
        patches = self.convolutions(pictures).flatten(2).transpose(1, 2)
        scores: Tensor = self.head(self.attention(patches).mean(1))
        return scores


def stripes(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Noisy pictures of stripes, and the direction of each."""
    random = torch.Generator().manual_seed(seed)
    directions = torch.randint(DIRECTIONS, (count,), generator=random)
    angles = (directions * math.pi / DIRECTIONS).view(-1, 1, 1, 1)
    phases = 2 * math.pi * torch.rand(count, 1, 1, 1, generator=random)
    rows, columns = torch.arange(SIDE).view(-1, 1), torch.arange(SIDE)
    waves = torch.sin(rows * angles.sin() + columns * angles.cos() + phases)
    return waves + torch.randn(waves.shape, generator=random), directions
