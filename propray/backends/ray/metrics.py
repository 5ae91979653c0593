"""Publishes the driver's gauges through Ray, which serves them as `ray_propray_NAME`."""

from contextlib import AbstractContextManager

from propray import gauges, progress

_SECONDS_BETWEEN_READINGS = 2


def publishing(run: str) -> AbstractContextManager[None]:
    """Return a context manager that publishes the gauges every few seconds, tagged with `run`.

    Totals are published as gauges too, because Ray's counters cannot start at zero.
    """
    from ray.util.metrics import Gauge

    published = {
        name: Gauge(f"propray_{name}", meaning, ("run", "stage")) for name, meaning in gauges.MEANINGS.items()
    }

    # Every value is set each time, because Ray drops a gauge that was not set since it was last collected.
    def publish() -> None:
        for (name, stage), value in gauges.read().items():
            published[name].set(value, {"run": run, "stage": stage})

    return progress.repeating(publish, _SECONDS_BETWEEN_READINGS)
