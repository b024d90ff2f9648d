"""The options of every command that sends alarms over a radio."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from motewise.cli.options import Walls as Walls

Radio = Annotated[
    Literal["collision", "802.15.4"] | None,
    Option(help="The papers' channel, or real links with capture."),
]
"""Give it to `gather_settings` as `**{"radio.model": radio}`."""
Gateways = Annotated[
    Path | None, Option(metavar="FILE", help="id,x,y; one in the middle of each floor by default.")
]
Links = Annotated[Path | None, Option(metavar="FILE", help="Measured links: source,target,rssi.")]
Receiver = Annotated[
    str | None, Option(metavar="FILE.py:CLASS", help="Your own rule for who is heard.")
]
