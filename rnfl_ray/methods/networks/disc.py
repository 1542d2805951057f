"""The network of `disc-net`."""

import math
from itertools import cycle
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rnfl_ray.methods.networks.backbones import backbone

_BACKBONE = "mobilenetv3_large_100.ra_in1k"
_WIDTH, _SUMMARY = 192, 64
_USUAL_UM = 85
# Temporal, superior, nasal and inferior thickness over the global one.
_USUAL_SHARES = (0.8, 1.18, 0.85, 1.17)


class DiscNetwork(nn.Module):
    """Gives global and quadrant thickness, and the features that they come from."""

    mean: Tensor
    covariance: Tensor
    shares: Tensor

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        # MobileNet's later stages know objects, and add nothing here.
        mobilenet = backbone(_BACKBONE, pretrained)
        self.early = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, *mobilenet.blocks[:3])
        self.late = nn.Sequential(*mobilenet.blocks[3:5])
        self.widen = nn.Sequential(
            nn.Conv2d(40 + 112, _WIDTH, 1), nn.BatchNorm2d(_WIDTH), nn.ReLU()
        )
        last = nn.Linear(_WIDTH * 9, 1 + len(_USUAL_SHARES))
        nn.init.zeros_(last.weight)
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.3), last)
        self.register_buffer("shares", torch.tensor(_USUAL_SHARES))
        self.register_buffer("mean", torch.zeros(_SUMMARY))
        self.register_buffer("covariance", torch.eye(_SUMMARY))
        self._whitening = torch.eye(_SUMMARY)

    def train(self, mode: bool = True) -> Self:
        """Leaving training inverts the covariance once, which a graph has no operator for."""
        if not mode:
            spread = self.covariance.double().cpu()
            spread = spread + 0.02 * spread.diagonal().mean() * torch.eye(_SUMMARY)
            self._whitening = torch.linalg.inv(torch.linalg.cholesky(spread)).T.float()
        return super().train(mode)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.estimate(_standardised(images))

    def estimate(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
        early = self.early(standardised)
        both = torch.cat([functional.avg_pool2d(early, 2), self.late(early)], dim=1)
        features = _pooled_to_thirds(self.widen(both))
        outputs = self.head(features).float() / 30
        overall = _USUAL_UM * outputs[:, :1].exp()
        # Quadrants are shares of it, so that an eye labelled only "healthy" thickens them too.
        thickness = torch.cat([overall, overall * self.shares * outputs[:, 1:].exp()], dim=1)
        summary = features.detach().float().reshape(len(features), _SUMMARY, -1).mean(2)
        if self.training:
            centred = summary - self.mean
            self.covariance.lerp_(centred.T @ centred / len(centred), 0.02)
            self.mean.lerp_(summary.mean(0), 0.02)
        return thickness, summary

    def novelty(self, summary: Tensor) -> Tensor:
        """Mahalanobis distance from the training photos' features. About 1 for photos like them."""
        whitened = (summary - self.mean) @ self._whitening.to(summary.device)
        return whitened.square().mean(1).sqrt()


def mean_opinion(network: Any, images: Tensor, upside_down_order: list[int]) -> dict[str, Tensor]:
    """Average two looks by one network, or one look by each of several.

    Every second look is at the upside-down copy, in which superior and inferior change places.
    """
    members: Any = network if isinstance(network, nn.ModuleList) else [network, network]
    upright = _standardised(images)
    views = [(upright, slice(None)), (upright.flip(2), upside_down_order)]
    thickness, novelty = [], []
    for member, (view, order) in zip(members, cycle(views)):
        estimates, summary = member.estimate(view)
        thickness.append(estimates[:, order])
        novelty.append(member.novelty(summary))
    return {"um": torch.stack(thickness).mean(0), "novelty": torch.stack(novelty).mean(0)}


def _standardised(images: Tensor) -> Tensor:
    """Each channel's logarithm at mean 0 and spread 1, which hides the camera's colour.

    What lies outside the photo, or outside the inscribed circle, is 0.
    """
    axis = torch.linspace(-1, 1, images.shape[-1]).to(images)
    radius = (axis**2 + axis[:, None] ** 2).sqrt()
    black = (images.amax(1, keepdim=True) < 0.04).to(images.dtype)
    inside = (1 - functional.avg_pool2d(black, 5, 1, 2).ceil()) * (radius < 1.1)
    # Mean and spread come from the middle alone, so that a tight crop has the same.
    middle = inside * (radius < 0.75)
    share = middle.mean((2, 3), keepdim=True) + 1e-3
    light = (images + 0.05).log()
    light = light - (light * middle).mean((2, 3), keepdim=True) / share
    # Most of the broad shading goes too: it is mostly the fundus's pigment.
    light = light * inside
    light = (light - 0.7 * _broad(light) / (_broad(inside) + 1e-3)) * inside
    spread = ((light**2 * middle).mean((2, 3), keepdim=True) / share).sqrt()
    return light / (spread + 0.02)


def _pooled_to_thirds(planes: Tensor) -> Tensor:
    """Average pooling to 3 x 3 as one matrix product, which a graph runs ten times as fast."""
    side = planes.shape[-1]
    cells = np.zeros((side, 3), np.float32)
    for third in range(3):
        cells[side * third // 3 : math.ceil(side * (third + 1) / 3), third] = 1
    cells /= cells.sum(axis=0)
    return planes.flatten(2) @ planes.new_tensor(np.kron(cells, cells))


def _broad(planes: Tensor) -> Tensor:
    coarse = functional.avg_pool2d(functional.avg_pool2d(planes, 8), 3, 1, 1)
    return functional.interpolate(coarse, scale_factor=8, mode="bilinear")


def range_loss(thickness: Tensor, ranges: Tensor) -> Tensor:
    """How far each estimate lies outside its label's range."""
    known = ranges[:, 0].isfinite()
    low, high = ranges.nan_to_num().unbind(1)
    nearest = thickness.detach().clamp(low, high)
    misses = functional.smooth_l1_loss(thickness, nearest, reduction="none", beta=5) * known
    return (misses[:, 0] + misses[:, 1:].mean(1)).mean() / 10
