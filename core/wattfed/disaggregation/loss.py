"""The training loss. An unmetered cell is masked: it is unknown, not zero."""

from torch import Tensor


def masked_mae(estimated_kwh: Tensor, true_kwh: Tensor) -> Tensor:
    metered = true_kwh.isfinite()
    return ((estimated_kwh - true_kwh.nan_to_num()).abs() * metered).sum() / metered.sum().clamp(min=1)
