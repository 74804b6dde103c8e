"""This module has a dropout layer that gives the same result for the same seed, even while other threads train."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """This layer drops whole channels of an (examples, channels, ...) tensor. `fit` sets its rate and its generator.

    torch's own dropout draws from one generator for the whole process, which agents in other threads would share.
    """

    def __init__(self) -> None:
        super().__init__()
        self.rate, self.generator = 0.0, torch.Generator()

    def forward(self, hidden: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return hidden
        draws = torch.rand(*hidden.shape[:2], *[1] * (hidden.ndim - 2), generator=self.generator).to(hidden.device)
        return hidden * ((draws >= self.rate) / (1 - self.rate))
