"""What Kafka and Redis connections share: TLS files, checked addresses, and keeping secrets out of text."""

import re
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from state.errors import UsageError

_HIDDEN = "***"
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")
_secrets: set[str] = set()


class Secured(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a secured connection. No message about them quotes a value, as any may be a misplaced secret."""

    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None
    key_password: str | None = None

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        fields = msgspec.structs.asdict(self).items()
        return [(name, _HIDDEN if value and name.endswith(("password", "url")) else value) for name, value in fields]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"

    def check_tls(self, enabled: bool, how_to_enable: str) -> None:
        if (self.key_file or self.key_password) and not self.certificate_file:
            raise ValueError("a key needs `certificate_file`.")
        if (self.ca_file or self.certificate_file) and not enabled:
            raise ValueError(f"certificates are set, but TLS is off: {how_to_enable}.")

    def tls_context(self, section: str) -> ssl.SSLContext:
        """It always checks the server's certificate and host name."""
        for name in ("ca_file", "certificate_file", "key_file"):
            if path := getattr(self, name):
                try:
                    Path(path).open("rb").close()
                except OSError as error:
                    raise UsageError(f"{section}: can't read `{name}`: {error.strerror}.") from None
        try:
            context = ssl.create_default_context(cafile=self.ca_file or None)
        except ssl.SSLError:
            raise UsageError(f"{section}: `ca_file` holds no certificate in PEM format.") from None
        if self.certificate_file:
            try:
                # Given no password at all, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.certificate_file, self.key_file or None, self.key_password or "")
            except ssl.SSLError:
                raise UsageError(
                    f"{section}: can't load the client certificate: `key_password` is wrong, or `certificate_file` "
                    "and `key_file` are not a matching pair in PEM format."
                ) from None
        return context


def split_addresses(addresses: Iterable[str], setting: str, default_port: int) -> list[tuple[str, int]]:
    found = []
    for address in addresses:
        match = _ADDRESS.fullmatch(address.strip())
        if not match or int(match["port"] or 0) > 65535:
            raise ValueError(f"`{setting}` takes only HOST:PORT. Credentials go in `username` and `password`.")
        found.append((match["ipv6"] or match["host"], int(match["port"] or default_port)))
    return found


def hide(*secrets: str | None) -> None:
    """Have `without_secrets` blank these from now on. Servers and libraries can quote what they were given."""
    _secrets.update(form for secret in secrets if secret for form in (secret, repr(secret)[1:-1]))


def without_secrets(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return text
