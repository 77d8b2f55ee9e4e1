"""What has been done since the service started."""

from bisect import bisect_left

import msgspec

LAG_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class Counters(msgspec.Struct):
    accessor_runs: int = 0
    """Files and folders looked at, the sources' own roots aside."""
    filter_runs: int = 0


class Totals(msgspec.Struct):
    counters: Counters = msgspec.field(default_factory=Counters)
    filtered_bytes: int = 0
    filter_failures: int = 0
    accessor_failures: int = 0
    events: int = 0
    dead_letters: int = 0
    overflows: int = 0
    restarts: int = 0
    lag_sum: float = 0
    lag_counts: list[int] = msgspec.field(default_factory=lambda: [0] * (len(LAG_BUCKETS) + 1))

    def record_lag(self, seconds: float) -> None:
        self.lag_sum += seconds
        self.lag_counts[bisect_left(LAG_BUCKETS, seconds)] += 1
