"""An account's tokens on disk.

- The file is replaced whole, and has mode 0600 from its first byte. So it can be read without the lock.
- Whoever writes holds the lock, from before reading: a refresh token may be good for one use only.
- It says whose it is, so a token goes only to the OAuth server that issued it.

Everything here blocks.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gateway.accounts.accounts_file import exposure
from gateway.accounts.oauth.app import OAuthApp
from gateway.errors import Code, GatewayError
from gateway.secret import Secret

VERSION = 1
_RENEW_SECONDS_EARLY = 300


@dataclass(frozen=True, slots=True)
class Token:
    access: Secret
    refresh: Secret | None
    issued_at: float
    expires_at: float

    def is_due(self, now: float) -> bool:
        return now >= self.expires_at - min(_RENEW_SECONDS_EARLY, (self.expires_at - self.issued_at) / 2)


def read_token(app: OAuthApp) -> Token:
    try:
        with app.token_file.open("rb") as file:
            if advice := exposure(app.token_file, os.fstat(file.fileno()).st_mode):
                raise GatewayError(Code.AUTH_FAILED, advice)
            stored = json.load(file)
        if stored["version"] != VERSION:
            raise app.sign_in_needed(f"{app.token_file} is from another version of mail-gateway")
        if any(stored[name] != value for name, value in _owner(app).items()):
            raise app.sign_in_needed(f"{app.token_file} is for another user, client or OAuth server")
        refresh = Secret(str(stored["refresh_token"])) if stored["refresh_token"] else None
        access = Secret(str(stored["access_token"]))
        return Token(access, refresh, float(stored["issued_at"]), float(stored["expires_at"]))
    except FileNotFoundError:
        raise app.sign_in_needed("nobody has signed in yet") from None
    except OSError as error:
        raise _unusable(app, error) from None
    except (ValueError, KeyError, TypeError):
        raise app.sign_in_needed(f"{app.token_file} is damaged, or was written by another program") from None


def write_token(app: OAuthApp, token: Token) -> None:
    stored = {
        "version": VERSION,
        **_owner(app),
        "access_token": token.access.value,
        "refresh_token": token.refresh and token.refresh.value,
        "issued_at": token.issued_at,
        "expires_at": token.expires_at,
    }
    path = app.token_file.resolve()
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w") as file:
            json.dump(stored, file, indent=2)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


@contextlib.contextmanager
def locked(app: OAuthApp) -> Iterator[None]:
    """Hold the token file's lock against other processes. A file error inside the block becomes a GatewayError."""
    from filelock import FileLock, Timeout

    path = app.token_file.resolve()
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(f"{path}.lock", timeout=2 * app.timeout, mode=0o600):
            yield
    except Timeout:
        raise GatewayError(
            Code.SERVER_BUSY, "Another process is refreshing the token. Try again in 30 seconds."
        ) from None
    except OSError as error:
        raise _unusable(app, error) from None


def _owner(app: OAuthApp) -> dict[str, str]:
    return {"user": app.user.lower(), "client_id": app.client_id, "token_url": app.server.token_url}


def _unusable(app: OAuthApp, error: OSError) -> GatewayError:
    message = f"The token file {app.token_file} cannot be used: {error.strerror}. Fix that, or set oauth_token_file."
    return GatewayError(Code.INTERNAL, message)
