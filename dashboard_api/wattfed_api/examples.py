"""This module gives the OpenAPI document an example of each body. A test checks them against their schemas."""

from typing import Any

_WHEN = "2025-08-01T02:00:00Z"
_RUN = "3f9c2a71be"
_MADE = {"run": _RUN, "model": "shared"}
_PERIOD = {
    "start": "2025-07-01T00:00:00+01:00",
    "total_kwh": 312.4,
    "load_kwh": 312.4,
    "export_kwh": 0,
    "generation_kwh": 0,
    "generation_estimated": False,
    "hours_covered": 738,
    "hours_in_period": 744,
    "appliances": {"water_heating": 121.9, "other": 190.5},
    "ranges": {"water_heating": {"low_kwh": 88.2, "high_kwh": 155.6}, "other": {"low_kwh": 156.8, "high_kwh": 224.2}},
} | _MADE
_SETTINGS = {"task": "disaggregate", "epochs": 80, "appliances": ["heating", "water_heating"]}
_ANSWERS = {"site-1": {"samples": 4210, "scores": {"eacc": 0.74, "nde": 0.21}, "problem": None}}
_TOKEN = {"id": "a41d07c9e2", "household": "home-17", "created_at": _WHEN}

EXAMPLES: dict[str, Any] = {
    "Agent": {"id": "site-1", "connected": True, "revoked_at": None, "problem": None}
    | dict.fromkeys(["enrolled_at", "last_seen_at", "last_update_at"], _WHEN),
    "Cluster": {"id": 0, "name": "residential", "agents": ["site-1", "site-2"]},
    "Evaluation": {"run": _RUN, "forecasts": {"shared": {"rmse_kwh": 0.26, "mae_kwh": 0.14, "mape_pct": 61.0}}},
    "Forecast": _MADE | {"starts": [1754013600], "forecast_kwh": [0.31], "p10_kwh": [0.12], "p90_kwh": [0.66]},
    "Inventory": {"pages": {"month/2025-07": "9b74c9897bac770f"}, "forecast": None, "evaluated_runs": [_RUN]},
    "Household": {"id": "home-17", "agent": "site-1", "share": "day", "timezone": "Europe/Dublin", "erased_at": None},
    "HouseholdPeriod": {"household": "home-17"} | _PERIOD,
    "InvitationRequest": {"agent": "site-1", "households": ["home-17"], "expires_in_hours": 72},
    "Move": {"agent": "site-2"},
    "NewInvitation": {"agent": "site-1", "invitation": "wattfed1.…"},
    "NewToken": _TOKEN | {"token": "wf_…"},
    "OwnToken": _TOKEN | {"appliances": ["heating", "water_heating"]},
    "BreakdownMonth": _MADE
    | {"resolution": "day", "month": "2025-07", "starts": [1751324400], "hours_covered": [24]}
    | {"total_kwh": [9.8], "load_kwh": [9.8], "appliances": {"water_heating": [3.6], "other": [6.2]}},
    "Period": _PERIOD,
    "RoundRecord": {
        "number": 7,
        "coins": "LLA",
        "epochs": 2,
        "masked": True,
        "agents": _ANSWERS,
        "scores": {"eacc": 0.74},
    }
    | {"bytes_down": 41_200, "bytes_up": 41_200, "duration_s": 3.9},
    "Run": {"id": _RUN, "number": 1, "task": "disaggregate", "state": "running", "active": False, "detail": None}
    | {"rounds": 7, "epochs": 9, "settings": _SETTINGS, "trained_at": None, "ended_at": None}
    | dict.fromkeys(["created_at", "due_at", "started_at"], _WHEN),
    "RunMetrics": {"households": 0, "models": {}, "forecasts": {}, "scores": {"eacc": 0.74}, "agents": _ANSWERS},
    "RunSettings": _SETTINGS,
    "Sharing": {"share": "day", "timezone": "Europe/Dublin"},
    "Status": {"status": "ok"},
    "ForecastInterval": {"origin": _WHEN, "timestamp": _WHEN, "forecast_kwh": 0.31, "p10_kwh": 0.12, "p90_kwh": 0.66}
    | _MADE,
    "Token": _TOKEN,
    "TokenRequest": {"household": "home-17"},
    "Total": {"month": "2025-07", "households": 2, "hours_covered": 1482, "load_kwh": 702.0}
    | {"appliances": {"water_heating": 250.3, "other": 451.7}},
}


def add_examples(document: dict[str, Any]) -> None:
    for name, schema in document["components"]["schemas"].items():
        if example := EXAMPLES.get(name.removesuffix("-Input").removesuffix("-Output")):
            schema["examples"] = [example]
