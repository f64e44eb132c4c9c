"""Prometheus metrics. Every label comes from a fixed set: none names a user, a server or an address."""

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """The events that can be counted. This base class counts nothing, and serves without --metrics-bind."""

    def call_started(self) -> None:
        pass

    def call_ended(self, tool: str, outcome: str, seconds: float) -> None:
        pass

    def login(self, protocol: str, outcome: str) -> None:
        pass

    def store_failed(self) -> None:
        pass

    def audit_lines_lost(self, lines: int) -> None:
        pass

    def sent_copy_lost(self) -> None:
        pass

    def worker_failed(self) -> None:
        pass

    def waited_for_memory(self, seconds: float) -> None:
        pass


class PrometheusMetrics(Metrics):
    def __init__(self) -> None:
        from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._running = Gauge(
            "mail_gateway_calls_in_flight", "Calls running now.", registry=registry, multiprocess_mode="livesum"
        )
        self._calls = Counter("mail_gateway_calls", "Calls that ended.", ("tool", "outcome"), registry=registry)
        self._seconds = Histogram(
            "mail_gateway_call_seconds", "How long calls took.", ("tool",), registry=registry, buckets=_SECONDS
        )
        self._logins = Counter(
            "mail_gateway_logins", "Logins, by the guard's verdict.", ("protocol", "outcome"), registry=registry
        )
        self._lost_lines = Counter("mail_gateway_audit_lines_lost", "Audit lines not written.", registry=registry)
        self._lost_copies = Counter("mail_gateway_sent_copies_lost", "Sent mail left unfiled.", registry=registry)
        self._store = Counter("mail_gateway_store_failures", "Commands that the state store missed.", registry=registry)
        self._faults = Counter("mail_gateway_worker_faults", "Jobs that failed by a fault of ours.", registry=registry)
        self._memory_waits = Histogram(
            "mail_gateway_memory_wait_seconds", "Waits for --memory-mb.", registry=registry, buckets=_SECONDS
        )

    def call_started(self) -> None:
        self._running.inc()

    def call_ended(self, tool: str, outcome: str, seconds: float) -> None:
        self._running.dec()
        self._calls.labels(tool, outcome).inc()
        self._seconds.labels(tool).observe(seconds)

    def login(self, protocol: str, outcome: str) -> None:
        self._logins.labels(protocol, outcome).inc()

    def store_failed(self) -> None:
        self._store.inc()

    def audit_lines_lost(self, lines: int) -> None:
        self._lost_lines.inc(lines)

    def sent_copy_lost(self) -> None:
        self._lost_copies.inc()

    def worker_failed(self) -> None:
        self._faults.inc()

    def waited_for_memory(self, seconds: float) -> None:
        self._memory_waits.observe(seconds)
