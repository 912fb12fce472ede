"""`coa sync`: delivers what MLflow missed."""

from coa_core.system.errors import Outage
from coa_core.tracking import outbox
from coa_core.tracking.courier import deliver


def sync() -> None:
    count = len(outbox.waiting())
    if count and (cause := deliver()):
        raise Outage(
            f"{len(outbox.waiting())} events still wait for MLflow ({cause}). "
            "Check MLFLOW_TRACKING_URI and the server, and run this again."
        )
    print(f"{count} events were delivered to MLflow.")
