"""The broker's password and certificates."""

import ipaddress
import os
import ssl

from motewise._runtime.errors import InputError
from motewise.service.settings import PASSWORD, USERNAME, LinkSettings


def is_loopback(host: str) -> bool:
    """Whether a name surely means this computer. Nothing is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def credentials(settings: LinkSettings, host: str) -> tuple[str | None, bytes | None]:
    """The user name and password in the environment, if they can be sent safely."""
    username, password = os.environ.get(USERNAME) or None, os.environ.get(PASSWORD) or None
    if password and not username:
        raise InputError(f"{PASSWORD} is set, so {USERNAME} must be too")
    private = settings.broker.startswith("mqtts:") or is_loopback(host)
    if password and not (private or settings.clear_password):
        raise InputError(
            f"the password would go to {host} unencrypted; use mqtts://, or on a network that "
            "you trust, set clear_password to true"
        )
    return username, os.fsencode(password) if password else None


def tls_context(settings: LinkSettings) -> ssl.SSLContext:
    """Verifies the broker's certificate and host name."""
    file = settings.ca_file
    try:
        context = ssl.create_default_context(cafile=file)
        if file := settings.certificate_file:
            context.load_cert_chain(file, password="")
    except OSError as error:
        reason = "it is no usable PEM file" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{file}: {reason}") from None
    return context
