"""The disc finder's two networks. `rnfl_ray.fundus.finder` says what their outputs mean."""

from typing import NamedTuple

from torch import Tensor, nn


class Layer(NamedTuple):
    channels: int
    stride: int = 1
    dilation: int = 1
    kernel: int = 3


SEARCH = (
    *(Layer(16, 2), Layer(24, 2), Layer(32), Layer(48, 2), Layer(48)),
    *(Layer(48, dilation=2), Layer(48, dilation=3), Layer(6, kernel=1)),
)
CLOSE_UP = (
    *(Layer(16, 2), Layer(32, 2), Layer(32), Layer(48, 2), Layer(48), Layer(64, 2)),
    *(Layer(96, kernel=4), Layer(6, kernel=1)),
)


class FinderNetwork(nn.Module):
    """A plain stack of convolutions. Views and outputs are (batch, rows, columns, channels)."""

    def __init__(self, layers: tuple[Layer, ...]) -> None:
        super().__init__()
        blocks: list[nn.Module] = []
        before = 3
        for channels, stride, dilation, kernel in layers:
            padding = dilation if kernel == 3 else 0
            blocks.append(nn.Conv2d(before, channels, kernel, stride, padding, dilation))
            blocks += [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
            before = channels
        self.stack = nn.Sequential(*blocks[:-2])

    def forward(self, views: Tensor) -> Tensor:
        return self.stack(views.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
