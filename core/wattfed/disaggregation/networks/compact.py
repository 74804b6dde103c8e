"""This is the default network. It runs dilated convolutions over a day, and divides the load among the appliances."""

from torch import Tensor, nn
from torch.nn import functional

from wattfed.disaggregation.networks import DisaggregationNetwork
from wattfed.learning.dropout import Dropout

_DILATIONS = (1, 2, 4, 8)
_EXCLUDED = -1e4


class Compact(DisaggregationNetwork):
    """This network multiplies the load by a softmax over the appliances and `other`, so the parts always add up."""

    activations = 4

    def __init__(self, features: int, appliances: int, layers: int, units: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, units)
        # These weights start at zero, so that an ownership answer that no training home gave changes nothing.
        self.answers = nn.Linear(appliances, units, bias=False)
        nn.init.zeros_(self.answers.weight)
        dilations = (_DILATIONS[layer % len(_DILATIONS)] for layer in range(layers))
        self.blocks = nn.ModuleList(nn.Conv2d(units, units, (1, 3), padding=(0, d), dilation=(1, d)) for d in dilations)
        self.dropout = Dropout()
        self.head = nn.Linear(units, appliances)

    def forward(self, features: Tensor, load_kwh: Tensor, answers: Tensor) -> Tensor:
        hidden = self.embed(features) + self.answers(answers)[:, None]  # (days, 24, units)
        # Treat the day as a channels-last image of one row: on a CPU that is twice as fast as Conv1d.
        hidden = hidden[:, None].permute(0, 3, 1, 2)  # (days, units, 1, 24)
        for block in self.blocks:
            hidden = hidden + self.dropout(block(hidden).relu_())
        hidden = hidden.permute(0, 2, 3, 1)[:, 0]  # (days, 24, units)
        logits = self.head(hidden) + _EXCLUDED * (answers <= -1)[:, None]  # (days, 24, appliances)
        shares = functional.pad(logits, (0, 1)).float().softmax(dim=-1)[..., :-1]
        return shares * load_kwh[..., None]
