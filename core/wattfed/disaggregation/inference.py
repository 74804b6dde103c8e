"""A network applied to days, with its output made into shares of the load."""

import numpy as np
import torch
from torch import nn

from wattfed.disaggregation.days import Grid

_BATCH_DAYS = 256


@torch.inference_mode()
def shares(network: nn.Module, features: Grid, load_kwh: Grid, owns: Grid) -> Grid:
    """(days, 24, appliances): never negative, zero for what the home lacks, and at most 1 in sum."""
    network.eval()
    device = next(network.parameters()).device
    batches = torch.from_numpy(features).to(device).split(_BATCH_DAYS)
    kwh = torch.cat([network(batch) for batch in batches]).cpu().numpy().clip(min=0) * (owns != 0)
    whole = np.fmax(kwh.sum(axis=-1), load_kwh).clip(min=1e-9)
    return np.asarray(kwh / whole[..., None])
