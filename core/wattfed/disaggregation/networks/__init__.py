"""The networks that a run can choose from."""

from torch import nn

from wattfed.disaggregation.features import feature_count
from wattfed.disaggregation.networks.recurrent import Attentive, Seq2Seq
from wattfed.settings import RunSettings


def build_network(settings: RunSettings) -> nn.Module:
    model = settings.model
    size = (feature_count(model), len(settings.appliances), model.layers, model.units)
    match model.name:
        case "seq2seq":
            return Seq2Seq(*size)
        case "bilstm":
            return Attentive(nn.LSTM, *size)
        case "gru":
            return Attentive(nn.GRU, *size)
