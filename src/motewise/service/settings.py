"""The settings of the service and the emulator. No message quotes a secret."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    SecretStr,
    field_validator,
    model_validator,
)

from motewise._runtime.settings import Seconds, Settings, Share, merged
from motewise.files.gateways.known import GatewaySettings
from motewise.files.options import ReadOptions
from motewise.sensing.center.inputs import polls_in
from motewise.sensing.fusion.settings import CenterSettings

USERNAME, PASSWORD = "MOTEWISE_MQTT_USERNAME", "MOTEWISE_MQTT_PASSWORD"
NOTIFY, PAGE_PASSWORD = "MOTEWISE_NOTIFY", "MOTEWISE_PAGE_PASSWORD"
_USE_THE_ENVIRONMENT = f"set {USERNAME} and {PASSWORD} in the environment instead"


def _several(urls: Any) -> Any:
    return [urls] if isinstance(urls, str) else urls


def given(settings: dict[str, Any], read: ReadOptions | None) -> dict[str, Any]:
    """A caller's keywords as settings. A quantity that is picked is also the field."""
    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(preset := settings.get("gateway"), str):
        settings["gateway"] = {"preset": preset}
    return merged({"gateway.field": read.quantity} if read and read.quantity else {}, settings)


class LinkSettings(Settings):
    """How to reach the broker, and what the messages on it look like."""

    broker: str = "mqtt://127.0.0.1:1883"
    """`mqtt://HOST:PORT`, or `mqtts://HOST:PORT` for TLS."""
    ca_file: Path | None = None
    """The certificate authority to trust, as a PEM file; the system's if unset."""
    certificate_file: Path | None = None
    """A PEM file with a client certificate and its key."""
    clear_password: bool = False
    """Allow the password to go to another machine without TLS."""
    max_packet: int | None = Field(None, ge=1024)
    """The broker's largest packet in bytes, if it does not say."""
    clock_topic: str = Field("motewise/clock", pattern=r"^[^+#$\x00][^+#\x00]*$")
    """Where the emulator announces its rounds."""
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        text, quoted = super()._explain(problem), repr(problem["input"])
        return text.replace(quoted, "a URL") if "://" in quoted else text  # it may hold a secret

    @model_validator(mode="before")
    @classmethod
    def _no_secrets(cls, values: Any) -> Any:
        if {"username", "password"} & set(values):
            raise ValueError(f"a user name or password is no setting; {_USE_THE_ENVIRONMENT}")
        return values

    @field_validator("broker", mode="before")
    @classmethod
    def _plain_address(cls, given: Any) -> str:
        # No message quotes the address, which may hold a password.
        text = str(given)
        if "@" in text:
            raise ValueError(f"the address holds a user name or password; {_USE_THE_ENVIRONMENT}")
        with suppress(ValueError):
            url = urlsplit(text if "://" in text else f"mqtt://{text}")
            usual = {"mqtt": 1883, "mqtts": 8883}.get(url.scheme)
            if usual and url.hostname and not (url.path.strip("/") or url.query or url.fragment):
                host = url.hostname.encode("idna").decode()
                return f"{url.scheme}://{f'[{host}]' if ':' in host else host}:{url.port or usual}"
        raise ValueError("give mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS, and nothing more")

    @model_validator(mode="after")
    def _certificates_need_tls(self) -> Self:
        if (self.ca_file or self.certificate_file) and not self.broker.startswith("mqtts:"):
            raise ValueError("certificates are only used with TLS; start the broker with mqtts://")
        return self


class ServeSettings(LinkSettings):
    """The settings of `serve`.

    >>> ServeSettings.parse({"interval": "15min", "gateway.field": "temperature,co2"}).interval
    900.0
    """

    store: Path | None = None
    """The SQLite file; `motewise-live.sqlite` if unset."""
    client_id: str | None = Field(None, min_length=1)
    """The MQTT client id; the store's own if unset."""
    interval: Seconds | None = Field(None, ge=0.001, le=366 * 86400)
    """A round's length, as in `15min`; the history's if unset, else a minute."""
    budget: int | float | str | None = None
    """Polls a round: a count or a share; 20% if unset, or no limit with `error`."""
    error: PositiveFloat | dict[str, PositiveFloat] | None = None
    """Poll each round until the RMS error should be this low."""
    units: dict[str, str] = Field(default_factory=dict)
    """Each quantity's unit."""
    discover: bool | None = None
    """Add devices as they appear. Gateways do, without a sensors table."""
    home_assistant: bool = False
    """Publish Home Assistant's discovery messages."""
    listen_only: bool = False
    """Send no polls, and report what polling would have saved."""
    emulated: bool = False
    """Follow the emulator's clock."""
    poll_timeout: Seconds | None = Field(None, gt=0)
    """How long a poll stays outstanding; one and a half rounds, or a day for class A."""
    clock_tolerance: Seconds = Field(5.0, ge=0)
    """Clocks that are further off are corrected."""
    notify: Annotated[tuple[SecretStr, ...], BeforeValidator(_several)] = ()
    """Apprise URLs that get a message for each alert, besides those in `MOTEWISE_NOTIFY`."""
    notify_repeat: Seconds = Field(1800.0, gt=0)
    """How often a message is repeated until someone acknowledges it."""
    retention: Seconds | None = Field(None, gt=0)
    """Readings, estimates and events are deleted at this age, as in `730d`; never if unset."""
    host: str = "127.0.0.1"
    """The address that the page listens on. Beyond loopback, acting needs a password."""
    port: int = Field(8050, ge=0, le=65535)
    """The page's port; 0 takes a free one."""
    allowed_hosts: tuple[str, ...] = ()
    """More host names that the page answers to, such as a reverse proxy's."""
    center: CenterSettings = Field(default_factory=CenterSettings)

    @model_validator(mode="after")
    def _can_poll(self) -> Self:
        polls_in(self.budget or 0, 1)  # refuses one that it cannot read
        wanted = self.budget not in (None, 0, "0") or self.error
        if wanted and not self.listen_only and self.gateway.needs_command:
            raise ValueError(
                "the bytes that make a LoRaWAN device report differ by vendor; give them in hex "
                "as `command`, or give no budget"
            )
        if self.home_assistant and not self.gateway.prefix:
            raise ValueError("home_assistant needs a gateway.prefix for the service's own topics")
        return self


class EmulateSettings(LinkSettings):
    """The settings of `emulate`.

    >>> EmulateSettings.parse({"delay": "20s", "loss": 0.1}).delay
    20.0
    """

    history_share: Share = Field(0.6, ge=0, lt=1)
    """The early share of the rounds to leave out, as the service's history."""
    rounds: int | None = Field(None, ge=1)
    """The most rounds to play; all if unset."""
    loop: bool = False
    """After the last round go on with the first, as time runs on. The built-in plant does."""
    speedup: float | None = Field(None, gt=0)
    """Emulated seconds in a real one; a round a second if unset."""
    wait: bool = True
    """Hold the clock until the service has caught up, so that no round is missed."""
    loss: float = Field(0.0, ge=0, le=1)
    """The chance that a poll is lost, and that a reading is."""
    delay: Seconds = Field(0.0, ge=0)
    """A reading's mean time on the way, in emulated seconds; exponentially distributed."""
    report_every: int = Field(0, ge=0)
    """Each device also reports unasked once in this many rounds; 0 for never."""
    seed: int = Field(0, ge=0)
    """Seed of the losses and delays."""
