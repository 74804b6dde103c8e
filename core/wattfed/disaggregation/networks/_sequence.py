"""This module has the network behind the starter's car and solar stages."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_POOLED_DAYS = 29


class SequenceNetwork(nn.Module):
    """This network convolves over consecutive hours, across midnight, and summarizes the weeks around each day.

    The summary tells the later layers what recurs in this home, such as a charger's power. The network returns one
    number for each hour, and `daily` numbers for each day.
    """

    def __init__(self, features: int, units: int, early: tuple[int, ...], late: tuple[int, ...], daily: int) -> None:
        """`early` and `late` are the dilations of the layers before and after the summary."""
        super().__init__()
        self.embed = nn.Linear(features, units)
        self.early, self.late = (
            nn.ModuleList(nn.Conv2d(units, units, (1, 3), padding=(0, d), dilation=(1, d)) for d in dilations)
            for dilations in (early, late)
        )
        self.of_day = nn.Sequential(nn.Linear(2 * units, 2 * units), nn.ReLU())
        self.of_weeks = nn.Sequential(nn.Linear(4 * units, 2 * units), nn.ReLU())
        self.context, self.daily = nn.Linear(2 * units, units), nn.Linear(2 * units, daily)
        self.hourly = nn.Linear(units, 1)

    def forward(self, features: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the features (homes, days, 24, features), and the share of each day that is known (homes, days)."""
        hidden = _convolved(self.early, self.embed(features))  # (homes, days, 24, units)
        days = self.of_day(torch.cat([hidden.mean(2), hidden.amax(2)], dim=-1))  # (homes, days, 2 units)
        weeks = _rolling_sum(days * known[..., None]) / _rolling_sum(known[..., None]).clamp(min=1e-3)
        summary = self.of_weeks(torch.cat([days, weeks], dim=-1))  # (homes, days, 2 units)
        hidden = _convolved(self.late, hidden + self.context(summary)[:, :, None])
        return self.hourly(hidden)[..., 0], self.daily(summary)


def _convolved(blocks: nn.ModuleList, hidden: Tensor) -> Tensor:
    hours = hidden.flatten(1, 2)[:, None].permute(0, 3, 1, 2)  # (homes, units, 1, hours), with channels last
    for block in blocks:
        hours = hours + block(hours).relu_()
    return hours.permute(0, 2, 3, 1).reshape(hidden.shape)


def _rolling_sum(days: Tensor) -> Tensor:
    sums = functional.pad(days, (0, 0, _POOLED_DAYS // 2 + 1, _POOLED_DAYS // 2)).cumsum(1)
    return sums[:, _POOLED_DAYS:] - sums[:, :-_POOLED_DAYS]
