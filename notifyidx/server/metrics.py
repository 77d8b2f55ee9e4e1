"""Prometheus metrics: the gatherer's figures at the moment of the call, and the front's own."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import (
    CollectorRegistry,
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from notifyidx.catalog.sources import State
from notifyidx.gather.totals import LAG_BUCKETS, Totals
from notifyidx.service.status import Status

MEDIA_TYPE = "text/plain; version=0.0.4"

_QUERY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()
        self._own = CollectorRegistry()
        self.query_seconds = Histogram(
            "notifyidx_query_seconds",
            "Time to answer a search",
            buckets=_QUERY_BUCKETS,
            registry=self._own,
        )
        self.query_failures = Counter(
            "notifyidx_query_failures", "Searches that failed or timed out", registry=self._own
        )

    def render(self, status: Status, totals: Totals) -> bytes:
        return generate_latest(_Gathering(status, totals)) + generate_latest(self._own)


class _Gathering(Collector):
    def __init__(self, status: Status, totals: Totals) -> None:
        self._status = status
        self._totals = totals

    def collect(self) -> Iterator[Metric]:
        status, totals = self._status, self._totals
        yield GaugeMetricFamily(
            "notifyidx_indexing", "0 while indexing has stopped", status.trouble is None
        )
        yield GaugeMetricFamily(
            "notifyidx_backlog", "Items waiting to become searchable", status.pending
        )
        for name, field, purpose in (
            ("documents", "documents", "Documents in the index"),
            ("failed_documents", "failed", "Items that could not be read or filtered"),
            ("lag_seconds", "lag_seconds", "Age of the oldest change that is not yet searchable"),
        ):
            gauge = GaugeMetricFamily(f"notifyidx_{name}", purpose, labels=["source"])
            for source in status.sources:
                gauge.add_metric([source.name], getattr(source, field))
            yield gauge
        states = GaugeMetricFamily(
            "notifyidx_source_state", "1 for a source's state", labels=["source", "state"]
        )
        for source in status.sources:
            for state in State:
                states.add_metric([source.name, state], source.state is state)
        yield states
        for name, value, purpose in (
            ("accessor_runs", totals.counters.accessor_runs, "Files and folders looked at"),
            ("accessor_failures", totals.accessor_failures, "Looks and reads that failed"),
            ("filter_runs", totals.counters.filter_runs, "Documents filtered"),
            ("filter_failures", totals.filter_failures, "Documents that a filter failed on"),
            ("filtered_bytes", totals.filtered_bytes, "Bytes given to filters"),
            ("events", totals.events, "Events taken in, from MQTT and HTTP"),
            ("dead_letters", totals.dead_letters, "Events that were rejected"),
            ("event_overflows", totals.overflows, "Times that a watcher lost changes"),
            ("indexing_restarts", totals.restarts, "Times that indexing failed"),
        ):
            yield CounterMetricFamily(f"notifyidx_{name}", purpose, value)
        buckets = list(
            zip([*map(str, LAG_BUCKETS), "+Inf"], accumulate(totals.lag_counts), strict=True)
        )
        purpose = "Time from a change until it is searchable, sampled"
        yield HistogramMetricFamily("notifyidx_change_seconds", purpose, buckets, totals.lag_sum)
