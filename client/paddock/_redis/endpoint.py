"""Redis URLs, read as the worker reads them (docs/redis.md).

A password with a stray '/', '?' or '&' in it spills into the URL's other parts, so errors quote none of them.
"""

import difflib
import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_LOGIN = ("username", "password", "password_file")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_SETTINGS = ("db", *_LOGIN, *_TLS_FILES, *(f"sentinel_{name}" for name in _LOGIN))
_ADDRESS = re.compile(r"(?:\[([\w.:%-]+)\]|([\w.%-]+))(?::(\d{1,5}))?", re.ASCII)
_ENCODE_HINT = " (in a password, write / ? # @ & % as %2F %3F %23 %40 %26 %25)"
_FILE_MAX = 16384


class Address(NamedTuple):
    host: str
    port: int  # 0 where `host` is a Unix socket's path

    def __str__(self) -> str:
        if not self.port:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Login:
    username: str | None
    password: str | None = field(repr=False)


@dataclass(frozen=True)
class Endpoint:
    description: str  # the URL without its secrets
    hosts: tuple[Address, ...]  # Sentinels if there is a `service`
    service: str | None
    db: int
    login: Login
    sentinel_login: Login
    tls: dict[str, str] | None  # the files, under redis-py's names


def parse(url: str) -> Endpoint:
    """Raises ValueError."""
    scheme, separator, rest = url.partition("://")
    scheme = scheme.lower()
    if not separator or scheme not in _SCHEMES:
        raise _bad("must start with redis://, rediss://, unix://, redis+sentinel:// or rediss+sentinel://")
    if "#" in rest:
        raise _bad(f"has a '#'{_ENCODE_HINT}")
    rest, _, query = rest.partition("?")
    authority, _, path = rest.partition("/")
    if "@" in path and scheme != "unix":
        raise _bad(f"has an '@' after its host{_ENCODE_HINT}")
    userinfo, _, host_list = authority.rpartition("@")
    username, _, password = userinfo.partition(":")
    pairs = [("username", username), ("password", password)]
    pairs += [_parameter(text, scheme) for text in query.split("&") if text]

    service = None
    if scheme == "unix":
        if host_list or not path:
            raise _bad("needs an absolute path, as in unix:///run/redis.sock")
        hosts, path = [Address("/" + _decode(path), 0)], ""
    else:
        hosts = [_address(text, 26379 if "+" in scheme else 6379) for text in host_list.split(",")]
    if "+" in scheme:
        service, _, path = path.partition("/")
        if not (service := _decode(service)):
            raise _bad("needs the service's name, as in redis+sentinel://host/mymaster")

    settings = _settings([*pairs, ("db", path)])
    if not re.fullmatch("[0-9]{1,9}", settings.get("db", "0")):
        raise _bad("has a database that is not a number")
    db = int(settings.get("db", "0"))
    description = f"{scheme}://{','.join(map(str, hosts))}" + (f"/{service}" if service else "")
    if db:
        description += f"?db={db}" if scheme == "unix" else f"/{db}"
    tls = _tls_files(settings) if scheme.startswith("rediss") else None
    return Endpoint(
        description, tuple(hosts), service, db, _login(settings), _login(settings, "sentinel_"), tls
    )


def _bad(problem: str) -> ValueError:
    return ValueError(f"the Redis URL {problem}")


def _decode(text: str) -> str:
    if re.search("%(?![0-9a-fA-F]{2})|%00", text):
        raise _bad(f"has a bad %-escape{_ENCODE_HINT}")
    return unquote(text, errors="surrogateescape")


def _parameter(text: str, scheme: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise _bad(f"has a parameter with no '='{_ENCODE_HINT}")
    if name not in _SETTINGS:
        nearest = difflib.get_close_matches(name[:100], _SETTINGS, 1, 0)[0]
        raise _bad(f"has an unknown parameter; the nearest known one is {nearest}")
    if name.startswith("ssl_") and not scheme.startswith("rediss"):
        raise _bad(f"has {name}, which needs rediss:// or rediss+sentinel://")
    if name.startswith("sentinel_") and "+" not in scheme:
        raise _bad(f"has {name}, which needs redis+sentinel:// or rediss+sentinel://")
    return name, value


def _settings(pairs: list[tuple[str, str]]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in pairs:
        if value and name in settings:
            raise _bad(f"gives {name} twice")
        if value:
            settings[name] = _decode(value)
    return settings


def _address(text: str, default_port: int) -> Address:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < (port := int(match[3] or default_port)) < 65536:
        raise _bad(f"needs a host, as in host, host:6379 or [::1]:6379{_ENCODE_HINT}")
    return Address(match[1] or match[2], port)


def _read(name: str, path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_FILE_MAX + 1)
    except OSError as error:
        raise ValueError(f"cannot read {name} {path}: {error.strerror}") from None


def _login(settings: dict[str, str], prefix: str = "") -> Login:
    username, password, path = (settings.get(prefix + name) for name in _LOGIN)
    if path is None:
        return Login(username, password)
    name = f"{prefix}password_file"
    if password:
        raise _bad(f"has both {prefix}password and {name}")
    path = os.path.expanduser(path)
    content = _read(name, path)
    if len(content) > _FILE_MAX:
        raise ValueError(f"cannot read {name} {path}: File too large")
    if not (content := content.rstrip(b"\r\n")):
        raise ValueError(f"{name} {path} is empty")
    return Login(username, content.decode(errors="surrogateescape"))


def _tls_files(settings: dict[str, str]) -> dict[str, str]:
    files = {name: os.path.expanduser(settings[name]) for name in _TLS_FILES if name in settings}
    if "ssl_keyfile" in files and "ssl_certfile" not in files:
        raise _bad("has ssl_keyfile without ssl_certfile")
    for name, path in files.items():
        _read(name, path)
    return files
