"""Runs every check, in the order of the report."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from gateway.accounts.account import Account
from gateway.accounts.login import Credentials
from gateway.accounts.oauth.tokens import Tokens
from gateway.cli.doctor.client_setup import client_setup
from gateway.cli.doctor.gateway_checks import foreign_hints, gateway_checks
from gateway.cli.doctor.policy_checks import policy_checks, sent_copy_check
from gateway.cli.doctor.report import Check, Report, failed
from gateway.cli.doctor.servers import ServerChecks, shown
from gateway.cli.doctor.sign_in_checks import sign_in_checks
from gateway.cli.services import build_services
from gateway.errors import ConfigError, GatewayError
from gateway.front.services import Services
from gateway.secret import Secret
from gateway.settings.given import Given, given_variables
from gateway.settings.load import load_settings

_TRY_A_LOGIN = "To try one, run doctor again with MAIL_USER and MAIL_PASSWORD set."


async def examine(flags: Mapping[str, Any], user: str | None) -> Report:
    try:
        services = build_services(load_settings(flags))
    except ConfigError as error:
        return Report({"Gateway": [failed("settings", str(error)), *foreign_hints()]})
    try:
        given = given_variables(services.settings, flags)
        own, servers = await asyncio.gather(gateway_checks(services, given), _servers(services, given))
        user = user or next((account.user for account in services.accounts), None)
        title = f"Rights of {user}" if user and services.settings.policy else "Rights"
        sections = {"Gateway": own, title: policy_checks(services, user), **servers}
        if services.settings.sign_in:
            sections["Sign-in"] = await sign_in_checks(services)
        return Report(sections, client_setup(services.settings, given))
    finally:
        await services.close()


async def _servers(services: Services, given: Given) -> dict[str, list[Check]]:
    accounts = list(services.accounts)
    secrets = [value for value in given.values() if isinstance(value, Secret)]
    secrets += [account.access.secret for account in accounts if isinstance(account.access, Credentials)]
    jobs = {f"Account {account.id}": _account(services, account, secrets) for account in accounts}
    env = services.settings.environment
    if not accounts or (not env.user and not services.settings.stdio and (env.imap.host or env.smtp.host)):
        jobs["Servers for header logins"] = _shared_servers(services, secrets)
    return dict(zip(jobs, await asyncio.gather(*jobs.values()), strict=True))


async def _account(services: Services, account: Account, secrets: Sequence[Secret]) -> list[Check]:
    checks, login = [], None
    try:
        login = await account.login()
    except GatewayError as error:
        checks.append(failed("OAuth token", error.message, server_said=shown(error.quoted, secrets)))
    if login and isinstance(account.access, Tokens):
        secrets = [*secrets, login.credentials.secret]
        checks.append(Check("OAuth token", "ok", f"current, in {account.access.app.token_file}"))
    settings = services.settings
    sending = services.rules.rights(account.user).allow_send and not settings.read_only
    checks += await ServerChecks(services, secrets, login).run(account.imap, account.smtp, sending=sending)
    if sending and account.smtp is None:
        remedy = "Set SMTP_HOST, or smtp_host in the accounts file."
        checks.append(Check("SMTP reach", "fail", "Sending is on, and no SMTP server is known.", remedy))
    if not settings.read_only:
        checks.append(_sender(services, account, sending))
    if sending and account.smtp:
        checks.append(sent_copy_check(settings, account.smtp))
    return checks


def _sender(services: Services, account: Account, sending: bool) -> Check:
    if account.sender is None:
        problem = "The login is not an address, so no mail can be written. Set MAIL_FROM."
    elif not services.rules.rights(account.user).from_allow.allows(account.sender, account.user):
        problem = f"{account.sender.bare} is outside --from-allow, so no mail can be written. Add it to that list."
    else:
        name, address = account.sender.name, account.sender.bare
        return Check("sender", "ok", f"{name} <{address}>" if name else address)
    return failed("sender", problem, "fail" if sending else "warn")


async def _shared_servers(services: Services, secrets: Sequence[Secret]) -> list[Check]:
    settings = services.settings
    imap, smtp = settings.environment.imap.endpoint("imap"), settings.environment.smtp.endpoint("smtp")
    granted = settings.allow_send or any(rule.grants.get("allow_send") for rule in services.rules.all)
    sending = granted and not settings.read_only
    checks = await ServerChecks(services, secrets, None).run(imap, smtp, sending=sending)
    for protocol, server in [("IMAP", imap), ("SMTP", smtp)] if sending else [("IMAP", imap)]:
        if server is None:
            detail = "No server is set, so callers must name theirs or be at a known provider."
            checks.append(Check(f"{protocol} reach", "warn", detail, f"For a company's server, set {protocol}_HOST."))
        checks.append(Check(f"{protocol} login", "warn", "not tried: each caller brings their own", _TRY_A_LOGIN))
    if sending and smtp:
        checks.append(sent_copy_check(settings, smtp))
    return checks
