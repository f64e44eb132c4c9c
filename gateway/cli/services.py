"""Builds the process-wide services from the settings."""

from pathlib import Path

from gateway.accounts.configured import Accounts
from gateway.front.services import Services
from gateway.mailbox.writing.deliver import Submission
from gateway.memory import MemoryBudget
from gateway.monitoring.audit import Audit
from gateway.monitoring.metrics import Metrics, PrometheusMetrics
from gateway.net.network import Network
from gateway.policy.ledger import Ledger
from gateway.policy.rates import Rates
from gateway.policy.rules import Rules
from gateway.sessions.guard import Guard
from gateway.sessions.pool import SessionPool
from gateway.sessions.slots import longest_wait
from gateway.sessions.smtp import SmtpLogins
from gateway.settings.given import accounts_path
from gateway.settings.model import MEGABYTE, Settings
from gateway.state.links import Links
from gateway.state.sign_ins import SignIns
from gateway.state.sqlite_store import SqliteStore
from gateway.state.store import Store
from gateway.workers.pool import Workers


def build_services(settings: Settings, network: Network | None = None, rules: Rules | None = None) -> Services:
    """Build the services, which checks every configured file. Raises ConfigError. It opens no connection."""
    network = network or Network(settings)
    accounts = Accounts(settings, network)
    rules = rules or Rules(settings)
    metrics = PrometheusMetrics() if settings.metrics_bind else Metrics()
    audit = Audit(settings.audit_log, metrics)
    store = open_store(settings, metrics)
    rates = Rates(store)
    guard = Guard(store, metrics, settings.call_timeout)
    smtp_hosts = {settings.environment.smtp.host, *(account.smtp.host for account in accounts if account.smtp)}
    submission = Submission(
        smtp=SmtpLogins(network, guard),
        ledger=Ledger(store, smtp_hosts),
        rates=rates,
        audit=audit,
        metrics=metrics,
        confirm=settings.confirm_send,
        sent_copy=not settings.no_sent_copy,
    )
    memory = MemoryBudget(settings.memory_mb * MEGABYTE, longest_wait(settings.call_timeout), metrics)
    sso = None
    if settings.sign_in == "sso":
        from gateway.accounts.oauth.sso import IdentityProvider  # slow to import

        sso = IdentityProvider(settings, network.tls(None))
    return Services(
        settings=settings,
        network=network,
        accounts=accounts,
        rules=rules,
        audit=audit,
        metrics=metrics,
        store=store,
        rates=rates,
        sessions=SessionPool(settings, network, guard),
        submission=submission,
        links=Links(store, settings.base_url) if settings.file_links and settings.base_url else None,
        sign_ins=SignIns(store, settings),
        sso=sso,
        memory=memory,
        workers=Workers(memory, metrics, _own_files(settings)),
    )


def _own_files(settings: Settings) -> list[Path]:
    """The files and folders that the settings name."""
    accounts = settings.accounts and accounts_path(settings.accounts)
    return [path for path in (accounts, settings.state_folder, *dict(settings).values()) if isinstance(path, Path)]


def open_store(settings: Settings, metrics: Metrics) -> Store:
    """The store that the settings name. Nothing connects, or waits for a lock, until its first command."""
    environment = settings.environment
    if settings.state_url:
        from gateway.state.redis_store import RedisStore  # slow to import

        assert environment.state_key
        return RedisStore(settings.state_url.strip(), environment.state_key, metrics)
    alone = settings.workers == 1 and not settings.stdio
    return SqliteStore(settings.state_folder, environment.run_key, metrics, alone=alone)
