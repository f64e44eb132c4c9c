"""Serving HTTP from one process or several: the socket, the metrics port, and signals."""

import asyncio
import errno
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors.multiprocess import Multiprocess

from gateway import __version__
from gateway.errors import ConfigError
from gateway.front.connection import BoundedConnection
from gateway.front.http import create_app
from gateway.front.privacy import make_undumpable
from gateway.front.services import Services
from gateway.front.signals import on_signal, reload_rules
from gateway.front.signin.principal import end_blocked_sign_ins
from gateway.memory import return_freed_memory
from gateway.monitoring.logs import configure_logs
from gateway.monitoring.metrics import PrometheusMetrics
from gateway.policy.rules import Rules
from gateway.settings.model import Settings
from gateway.settings.values import Listen

log = logging.getLogger(__name__)

_BACKLOG = 2048
_IDLE_SECONDS = 75  # longer than a proxy keeps its connections, so that the proxy is the one that closes them


def _listen(address: Listen) -> socket.socket:
    with _explaining("--bind", address):
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        sock = socket.create_server(address, family=family, backlog=_BACKLOG)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return sock


def serve_http(services: Services, build: Callable[..., Services]) -> None:
    """Serve until stopped. With --workers, each process calls `build` for services of its own."""
    settings = services.settings
    # uvicorn raises SIGTERM again once it has shut down cleanly. That is a success, not a death by signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if settings.workers == 1:
        if isinstance(services.metrics, PrometheusMetrics):
            _serve_metrics(settings, services.metrics.registry)
        sockets = [_announced(settings)]
        with suppress(KeyboardInterrupt):
            uvicorn.Server(_config(settings, partial(_app, services))).run(sockets)
        return
    with _metrics_of_workers(settings):
        # A worker gets its settings and rules pickled through a pipe: no secret passes through a file or argv.
        config = _config(settings, partial(_worker_app, build, settings, services.rules))
        _Supervisor(config, [_announced(settings)], services.rules).run()


def _announced(settings: Settings) -> socket.socket:
    sock = _listen(settings.bind)
    fields = {"url": f"http://{settings.bind}/mcp", "version": __version__, "workers": settings.workers}
    log.info("Listening", extra={"fields": fields})
    return sock


def _config(settings: Settings, factory: partial[FastAPI]) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=settings.workers,
        http=BoundedConnection,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        proxy_headers=bool(settings.trusted_proxy),
        forwarded_allow_ips=[str(network) for network in settings.trusted_proxy],
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=int(settings.call_timeout) + 2,
        timeout_worker_healthcheck=60,  # a worker that misses it is killed, with whatever it was sending
    )


def _app(services: Services) -> FastAPI:
    """Build the app, and set what SIGTERM and SIGHUP do. uvicorn calls it on the loop, after setting its handlers."""
    stop_listening = signal.getsignal(signal.SIGTERM)
    assert callable(stop_listening)
    drains: list[asyncio.Task[None]] = []

    def drain() -> None:
        """Let running calls finish, then stop. The port stays open, so that a load balancer can see /ready fail."""
        if not drains:
            log.info("Draining", extra={"fields": {"calls": len(services.running)}})
            drains.append(asyncio.create_task(services.drain()))
            drains[0].add_done_callback(lambda _: stop_listening(signal.SIGTERM, None))

    def reload() -> None:
        reload_rules(services.rules)
        end_blocked_sign_ins(services)

    on_signal(signal.SIGTERM, drain)
    settings = services.settings
    if settings.policy or settings.workers > 1 or not sys.stderr.isatty():  # else closing the terminal ends it
        on_signal(signal.SIGHUP, reload)
    end_blocked_sign_ins(services)
    services.workers.start()
    return create_app(services)


def _worker_app(build: Callable[..., Services], settings: Settings, rules: Rules) -> FastAPI:
    configure_logs(settings.log_level, settings.log_format)
    make_undumpable()
    return_freed_memory()
    app = _app(build(settings, rules=rules))
    _stop_with_supervisor()
    log.info("Worker ready", extra={"fields": {"pid": os.getpid()}})
    return app


def _stop_with_supervisor() -> None:
    """Drain if the supervisor is killed. Left running, this worker would keep the port from the next gateway."""
    loop, supervisor = asyncio.get_running_loop(), multiprocessing.parent_process()
    assert supervisor

    def stop() -> None:
        loop.remove_reader(supervisor.sentinel)
        log.warning("The supervisor has gone, so this worker stops")
        signal.raise_signal(signal.SIGTERM)

    loop.add_reader(supervisor.sentinel, stop)


class _Supervisor(Multiprocess):
    """The parent of the --workers processes, which passes SIGHUP on to them.

    It keeps the last good rules, so that a process can be replaced while the policy file is broken.
    """

    def __init__(self, config: uvicorn.Config, sockets: list[socket.socket], rules: Rules) -> None:
        super().__init__(config, sockets)
        self._rules = rules

    def handle_hup(self) -> None:
        reload_rules(self._rules)
        for worker in self.processes:
            if worker.pid and worker.exitcode is None:
                os.kill(worker.pid, signal.SIGHUP)

    def keep_subprocess_alive(self) -> None:
        for worker in self.processes:  # else a worker that dies during its health check is awaited for a minute
            worker.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        super().terminate_all()
        for sock in self.sockets:  # or connections would queue here, unanswered, after the workers stop listening
            sock.close()


@contextmanager
def _metrics_of_workers(settings: Settings) -> Iterator[None]:
    """Serve the summed metrics of the --workers processes, each of which counts in a file of its own."""
    if settings.metrics_bind is None:
        yield
        return
    from prometheus_client import CollectorRegistry
    from prometheus_client.multiprocess import MultiProcessCollector

    with tempfile.TemporaryDirectory(prefix="mail-gateway-metrics-") as folder:
        os.putenv("PROMETHEUS_MULTIPROC_DIR", folder)
        registry = CollectorRegistry()
        MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
        _serve_metrics(settings, registry)
        yield


def _serve_metrics(settings: Settings, registry: Any) -> None:
    from prometheus_client import start_http_server

    assert settings.metrics_bind
    with _explaining("--metrics-bind", settings.metrics_bind):
        start_http_server(settings.metrics_bind.port, settings.metrics_bind.host, registry)


@contextmanager
def _explaining(flag: str, address: Listen) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"{address} is in use. Stop what listens there, or give {flag} another port.") from None
        reason = "it needs more privilege" if error.errno == errno.EACCES else "it is not an address of this machine"
        raise ConfigError(f"Cannot listen on {address}: {reason}. Give {flag} another address or port.") from None
