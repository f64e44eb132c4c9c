"""What a user may do, in words."""

from gateway.accounts.providers import provider_at
from gateway.cli.doctor.report import Check
from gateway.front.services import Services
from gateway.policy.rule_file import Rule
from gateway.policy.rules import Rules
from gateway.settings.endpoint import Endpoint
from gateway.settings.model import Rights, Settings


def policy_checks(services: Services, user: str | None) -> list[Check]:
    settings, rights = services.settings, services.rules.rights(user)
    if user and (entry := services.rules.blocking(user)):
        detail = f"This user is blocked, by the entry {entry}: every call gets NOT_ALLOWED, before any connection."
        return [Check("policy file", "warn", detail, "To let them in, take it out of `blocked` and send SIGHUP.")]
    checks = [_rules(services.rules, user)] if settings.policy else []
    if settings.read_only:
        checks.append(Check("writing", "ok", "off (--read-only): no drafts, sends or changes"))
    else:
        checks += [_sending(settings, rights), _from(rights), _changes(rights)]
    return [*checks, _rates(rights)]


def sent_copy_check(settings: Settings, smtp: Endpoint) -> Check:
    provider = provider_at(smtp.host)
    if provider and provider.files_sent_copy:
        return Check("sent copy", "ok", f"{provider.name} files its own")
    return Check("sent copy", "ok", "none (--no-sent-copy)" if settings.no_sent_copy else "filed in the Sent folder")


def _rules(rules: Rules, user: str | None) -> Check:
    lines = [f"valid, with {len(rules.all)} rule{'' if len(rules.all) == 1 else 's'}"]
    if rules.blocked:
        lines[0] += f" and {len(rules.blocked)} blocked"
    if user is None:
        lines.append("Below is everyone's floor; --user LOGIN shows one person's rights.")
    else:
        lines += [_effect(rule, user) for rule in rules.naming(user)] or ["none matches this user"]
    return Check("policy file", "ok", "\n".join(lines))


def _effect(rule: Rule, user: str) -> str:
    name, keys = f"rule {rule.number} ({', '.join(rule.users)})", ", ".join(rule.grants) or "nothing"
    if rule.leaves_out(user):
        return f"{name} does not apply, as its `except` names this user; it would set {keys}"
    return f"{name} sets {keys}"


def _sending(settings: Settings, rights: Rights) -> Check:
    if not rights.allow_send:
        return Check("sending", "ok", "off: the agent writes drafts, and the person sends them")
    patterns = rights.send_allow.patterns
    if not patterns:
        return Check(
            "sending", "warn", "on, but to nobody", "List the recipients in --send-allow, such as @example.org."
        )
    to = "anyone" if "*" in patterns else ", ".join(patterns)
    detail = f"to {to}; at most {rights.max_recipients} recipients" + (
        "; each confirmed" if settings.confirm_send else ""
    )
    if "*" in patterns and not settings.confirm_send:
        remedy = "A hostile mail could have the agent forward others. Narrow --send-allow, or add --confirm-send."
        return Check("sending", "warn", detail, remedy)
    return Check("sending", "ok", detail)


def _from(rights: Rights) -> Check:
    patterns = rights.from_allow.patterns
    return Check("From", "ok", "any address that the server accepts" if "*" in patterns else ", ".join(patterns))


def _changes(rights: Rights) -> Check:
    organize, delete = ("on" if allowed else "off" for allowed in (rights.allow_organize, rights.allow_delete))
    return Check("changes", "ok", f"organize {organize}, delete {delete}")


def _rates(rights: Rights) -> Check:
    calls, sends, drafts, removals = (
        f"{limit:,}" if limit else "unlimited"
        for limit in (rights.calls_per_minute, rights.sends_per_hour, rights.drafts_per_hour, rights.removals_per_hour)
    )
    return Check("rates", "ok", f"{calls} calls a minute; {sends} sends, {drafts} drafts, {removals} removals an hour")
