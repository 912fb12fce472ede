"""Keeps a deployment's schedules when it is registered again."""

from contextlib import suppress
from typing import Any


def schedules_with(deployment: str, schedule: Any) -> list[Any]:
    """Returns the existing schedules and this one, since serving replaces all, the UI's too."""
    from prefect import get_client
    from prefect.client.schemas.actions import DeploymentScheduleCreate
    from prefect.exceptions import ObjectNotFound

    schedules = {}
    if schedule:
        schedules["cron"] = DeploymentScheduleCreate(schedule=schedule, slug="cron")
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        for each in client.read_deployment_by_name(deployment).schedules:
            slug, own = each.slug or str(each.id), ("schedule", "active", "parameters")
            kept = DeploymentScheduleCreate(slug=slug, **{key: getattr(each, key) for key in own})
            if each.slug or each.schedule != schedule:
                schedules.setdefault(slug, kept)
    return list(schedules.values())
