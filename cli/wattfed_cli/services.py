"""This module defines `wattfed up`, `server`, `api`, `agent` and `forget`.

Every option of `server`, `api` and `agent` can also be set as a WATTFED_* environment variable.
"""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from wattfed_cli import options as opt

app = Typer()
_HttpsPort = Annotated[int | None, Option(help="The API's HTTPS port.  [default: 8443]")]


@app.command()
@opt.reading
@opt.running
def up(
    context: Context,
    readings: Annotated[list[Path] | None, Argument(metavar="[READINGS]...", help="Simulated homes if none.")] = None,
    config: Annotated[list[Path] | None, Option(metavar="RUN.toml", help="Make this run only; repeatable.")] = None,
    folder: opt.Dir = None,
    port: Annotated[int, Option(min=1, max=65535, envvar="WATTFED_PORT", help="The API's port.")] = 8000,
    agents: opt.Agents = 5,
) -> None:
    """Start a coordinator, the API and agents on this machine, train, and serve until Ctrl-C."""
    import wattfed
    from wattfed.config.services import StoreSettings
    from wattfed_cli import up_summary
    from wattfed_launcher.provisioning import RequestedRuns
    from wattfed_launcher.up import serve

    requested = RequestedRuns.of(config or [], simulated=not readings, **opt.run_options(context))
    if not readings:
        print("No readings were given, so these homes are simulated.", flush=True)
    homes = opt.read(context, *readings) if readings else wattfed.simulate()
    serve(homes, requested, agents, StoreSettings.load(dir=folder), port, up_summary.show)
    print("\nStopped. The same command carries on from here.")


@app.command()
def server(
    context: Context,
    dir: opt.Dir = None,
    grpc_host: Annotated[str | None, Option(help="0.0.0.0 admits other hosts.  [default: 127.0.0.1]")] = None,
    grpc_port: Annotated[int | None, Option(help="[default: 50051]")] = None,
    https_port: _HttpsPort = None,
    public_host: Annotated[str | None, Option(help="The name that agents dial.  [default: localhost]")] = None,
) -> None:
    """Run the coordinator."""
    from wattfed_server.main import main
    from wattfed_server.settings import ServerSettings

    main(ServerSettings.load(**context.params))


@app.command()
def api(
    context: Context,
    dir: opt.Dir = None,
    port: Annotated[int | None, Option(help="Plain HTTP, on loopback only.  [default: 8000]")] = None,
    https_host: Annotated[str | None, Option(help="0.0.0.0 admits other hosts.  [default: 127.0.0.1]")] = None,
    https_port: _HttpsPort = None,
) -> None:
    """Run the dashboard API."""
    from wattfed_api.main import main
    from wattfed_api.settings import ApiSettings

    main(ApiSettings.load(**context.params))


@app.command()
@opt.reading
def agent(
    context: Context,
    readings: Annotated[Path | None, Option(help="A file or folder, which is watched for changes.")] = None,
    join: Annotated[
        str | None, Option(metavar="INVITATION", help="Needed only the first time. Without one, it runs alone.")
    ] = None,
    share: Annotated[
        Literal["none", "month", "day", "hour"] | None,
        Option(help="The finest results to publish; none erases them. Without it, nothing is published or erased."),
    ] = None,
    train: Annotated[
        bool | None, Option(help="Take part in training. Results come either way.  [default: yes]")
    ] = None,
    allow_unmasked: Annotated[
        bool | None,
        Option("--allow-unmasked", help="Train without a cohort. The coordinator may then see its updates."),
    ] = None,
    declare: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Tell the coordinator this attribute, to cluster by.")
    ] = None,
    dir: Annotated[Path | None, Option(help="Where to keep state.  [default: .wattfed-agent]")] = None,
    home_assistant: Annotated[
        str | None, Option(metavar="URL", help="Read its sensors, and write the breakdown there.")
    ] = None,
    home_assistant_token_file: Annotated[
        Path | None, Option(metavar="FILE", help="An administrator's token. Or set WATTFED_HOME_ASSISTANT_TOKEN.")
    ] = None,
    sensor: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=STATISTIC",
            help="total, export, generation, temperature, humidity or an appliance; repeatable."
            "  [default: the energy dashboard's]",
        ),
    ] = None,
    read_sensors: Annotated[
        bool | None, Option(help="Read Home Assistant's sensors beside --readings.  [default: yes]")
    ] = None,
    home_assistant_weather: Annotated[
        bool | None, Option(help="Fetch the weather from Open-Meteo for Home Assistant's location.  [default: no]")
    ] = None,
    energy_dashboard: Annotated[
        bool | None, Option(help="Put the estimates on Home Assistant's energy dashboard.  [default: yes]")
    ] = None,
) -> None:
    """Run an agent, which breaks down its homes' readings, trains on them if it joins, and never sends them."""
    # Agents may share a machine, so each uses only its `threads`. polars reads this on import, before settings load.
    os.environ.setdefault("POLARS_MAX_THREADS", os.environ.get("WATTFED_THREADS") or "1")
    from wattfed_agent.settings import AgentSettings

    settings = AgentSettings.load(**opt.given(context))
    from wattfed_agent.main import main

    main(settings)


@app.command()
def forget(
    household: Annotated[str, Argument(help="The home's id.")],
    dir: Annotated[Path, Option(envvar="WATTFED_DIR", help="The agent's folder.")] = Path(".wattfed-agent"),
    undo: Annotated[bool, Option("--undo", help="Let the agent read this home from its files again.")] = False,
) -> None:
    """Remove a home from an agent, with its readings, results and models, and keep it from being read in again."""
    from wattfed_agent import forgetting

    if undo:
        forgetting.remember(dir, household)
        print(f"The agent will read {household} again from the files that it still has.")
        return
    done = forgetting.forget(dir, household)
    print(f"Removed {household}." if done else f"The agent is running, and removes {household} at its next poll.")
    print("Your own files are untouched. What it published stays on the server until it is erased there.")
