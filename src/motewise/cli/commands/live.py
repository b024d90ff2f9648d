"""`motewise serve`, `motewise emulate` and `motewise history`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import app
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json
from motewise.files.options import ReadOptions


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


Broker = Annotated[str | None, _text("URL", "mqtt://127.0.0.1:1883 by default; mqtts:// for TLS.")]
CaFile = Annotated[
    Path | None, _text("FILE", "The authority that signed the broker's certificate.")
]
Preset = Annotated[
    str | None, _text("NAME", "json (default), zigbee2mqtt, chirpstack or things-stack.")
]
Application = Annotated[str | None, _text("ID", "The base topic, or the LoRaWAN application.")]
Field = Annotated[list[str] | None, _text("NAME", "A quantity's name in a payload; repeatable.")]


def _with_gateway(given: dict[str, Any], **named: Any) -> dict[str, Any]:
    """Lays options over the gateway's settings, which may be just a preset's name."""
    before = given.get("gateway", {})
    group = before if isinstance(before, dict) else {"preset": before}
    return given | {"gateway": group | {k: v for k, v in named.items() if v is not None}}


@app.command("serve")
@reads_tables
def serve(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    limits: options.Limits = None,
    walls: options.Walls = None,
    broker: Broker = None,
    ca_file: CaFile = None,
    client_id: Annotated[str | None, _text("ID", "For MQTT; the store's own by default.")] = None,
    gateway: Preset = None,
    application: Application = None,
    field: Field = None,
    apply: Annotated[
        Path | None, _text("FILE", "Send this reporting table to Zigbee2MQTT's devices.")
    ] = None,
    home_assistant: Annotated[
        bool, Option("--home-assistant", help="Show estimates, alerts and faults there.")
    ] = False,
    command: Annotated[str | None, _text("HEX", "What makes a LoRaWAN device report.")] = None,
    interval: Annotated[
        str | None, _text("LENGTH", "A round, as in 15min; the history's by default.")
    ] = None,
    budget: options.Budget = None,
    error: Annotated[
        float | None, _text("E", "Poll until the RMS error should be this low.")
    ] = None,
    listen_only: Annotated[
        bool, Option("--listen-only", help="Send no polls; report what they would save.")
    ] = False,
    emulated: Annotated[
        bool, Option("--emulated", help="Follow the clock of `motewise emulate`.")
    ] = False,
    store: Annotated[Path | None, _text("FILE", "The SQLite file that keeps the readings.")] = None,
    host: Annotated[str | None, _text("ADDRESS", "The page's; 127.0.0.1 by default.")] = None,
    port: Annotated[int | None, _text("N", "The page's; 8050 by default.")] = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Run the fusion center on an MQTT broker, with a live page.

    With a --gateway and no --sensors it finds the devices itself. With neither it serves the
    built-in plant, which `motewise emulate` plays. The broker's login comes from
    MOTEWISE_MQTT_USERNAME and MOTEWISE_MQTT_PASSWORD.
    """
    from motewise.service import serving

    given = options.gather_settings(
        settings,
        assignments,
        broker=broker,
        ca_file=ca_file,
        client_id=client_id,
        home_assistant=home_assistant or None,
        interval=interval,
        budget=budget,
        error=error,
        listen_only=listen_only or None,
        emulated=emulated or None,
        store=store,
        host=host,
        port=port,
    )
    given = _with_gateway(
        given, preset=gateway, application=application, field=field or None, command=command
    )
    serving.serve(sensors, readings, limits=limits, walls=walls, apply=apply, read=read, **given)


@app.command("emulate")
@reads_tables
def emulate(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    broker: Broker = None,
    ca_file: CaFile = None,
    gateway: Preset = None,
    application: Application = None,
    field: Field = None,
    history: Annotated[
        str | None, _text("SHARE", "The early share of the rounds to skip; 60% by default.")
    ] = None,
    rounds: Annotated[int | None, _text("N", "Stop after so many rounds.")] = None,
    speedup: Annotated[
        float | None, _text("X", "Times real time; a round a second by default.")
    ] = None,
    loss: Annotated[float | None, _text("P", "The chance of losing a poll or a reading.")] = None,
    delay: Annotated[str | None, _text("LENGTH", "A reading's mean delay, as in 20s.")] = None,
    report_every: Annotated[
        int | None, _text("ROUNDS", "Devices also report unasked, this often.")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Start again after the last round.")] = False,
    no_wait: Annotated[
        bool, Option("--no-wait", help="Keep the clock going, with or without a service.")
    ] = False,
    seed: options.Seed = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Play a readings file, or the built-in plant, as devices on an MQTT broker."""
    from motewise.service import emulator

    given = options.gather_settings(
        settings,
        assignments,
        broker=broker,
        ca_file=ca_file,
        history_share=history,
        rounds=rounds,
        speedup=speedup,
        loss=loss,
        delay=delay,
        report_every=report_every,
        loop=loop or None,
        wait=False if no_wait else None,
        seed=seed,
    )
    given = _with_gateway(given, preset=gateway, application=application, field=field or None)
    done = emulator.emulate(sensors, readings, read=read, **given)
    if as_json:
        show_json(asdict(done))
    else:
        print(
            f"Played {done.rounds:,} rounds: {done.polls:,} polls came, {done.readings:,} readings "
            f"went out, and {done.lost:,} messages were lost."
        )


@app.command("history")
def history(
    store: Annotated[Path, Argument(metavar="STORE", help="The service's SQLite file.")] = Path(
        "motewise-live.sqlite"
    ),
    out: Annotated[Path, _text("FILE", "CSV or Parquet.")] = Path("motewise-history.csv"),
    what: Annotated[
        Literal["readings", "estimates", "events"], Option(help="What to write.")
    ] = "readings",
    everything: Annotated[
        bool, Option("--all", help="Add readings dated in the future, and each one's status.")
    ] = False,
) -> None:
    """Write the readings, estimates or events that `motewise serve` has stored."""
    from motewise.service.history import export_history

    table = export_history(store, out, what=what, everything=everything)
    log.info(f"wrote {len(table):,} {what} to {out}")
