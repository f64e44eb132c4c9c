"""Accounts files for the tests' users."""

import json

from gateway.accounts.configured import Accounts
from gateway.net.network import Network
from gateway.settings.load import load_settings

NO_SERVERS = {f"{protocol}_{part}": None for protocol in ("IMAP", "SMTP") for part in ("HOST", "PORT", "SECURITY")}


def entry(id, user, **fields):
    servers = {name.lower(): value for name, value in user.env.items() if name in NO_SERVERS}
    return {"id": id, "email": user.address, "password": user.password, **servers, **fields}


def write_accounts(folder, *entries):
    file = folder / "accounts.json"
    file.write_text(json.dumps(entries, indent=2))
    file.chmod(0o600)
    return file


def load(source, environ=None, **flags):
    settings = load_settings({"accounts": source and str(source), **flags}, environ or {})
    return Accounts(settings, Network(settings))
