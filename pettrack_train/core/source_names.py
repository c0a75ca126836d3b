"""The name of a video source for messages and output files, without any credentials."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pettrack_train.core.paths import StrPath

_REDACTED = "<redacted>"
# A scheme with any number of slashes. ``Path`` collapses them, and may prepend a directory.
_SCHEME_PATTERN = re.compile(r"(?:^|[/\\\s\"'<=])([a-z][a-z0-9+.-]+):[/\\]+", re.IGNORECASE)
# Without a scheme: "user:password@" (but not a drive letter), or a query string.
_CREDENTIALS_PATTERN = re.compile(r"^(?![a-z]:[/\\]).*:.*@|\?.*=", re.IGNORECASE | re.DOTALL)
_HOST_PATTERN = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")


def redact_source(source: StrPath | int) -> str:
    """Return a path unchanged, and reduce a URL, even a malformed one, to its scheme and host.

    The user name, path and query of a URL can all contain secrets. If an ``@`` follows the
    authority, the host is ambiguous (RFC 3986, section 3.2), and is omitted too.
    """
    text = str(source)
    scheme = _SCHEME_PATTERN.search(text)
    if os.path.lexists(text) or not (scheme or _CREDENTIALS_PATTERN.search(text)):
        return text
    authority, *remainder = re.split(
        r"[/\\?#]", text[scheme.end() if scheme else 0 :].strip(), maxsplit=1
    )
    host = authority.rpartition("@")[2]
    if "@" in "".join(remainder) or not _HOST_PATTERN.fullmatch(host):
        host = _REDACTED
    return f"{scheme[1]}://{host}" if scheme else host


def redact_arguments(message: str, arguments: Iterable[str]) -> str:
    """Apply :func:`redact_source` to each command-line argument that ``message`` quotes."""
    for argument in sorted(arguments, key=len, reverse=True):
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if (name := redact_source(value)) != value:
            message = message.replace(value, name).replace(str(Path(value)), name)
    return message
