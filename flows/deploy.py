"""Registers the pipeline with a work pool, on the server that PREFECT_API_URL names."""

import argparse
from typing import Any

from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from flows.pipeline import pipeline
from flows.schedules import schedules_with

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m flows.deploy", description=__doc__)
    parser.add_argument("pool", help="whose workers have this package installed")
    parser.add_argument("workspace", help="its path on the workers")
    parser.add_argument("--cron", help='a schedule in UTC, such as "0 2 * * *"')
    args = parser.parse_args()
    deployment: Any = pipeline.to_deployment(
        args.pool,
        schedules=schedules_with(f"coa/{args.pool}", args.cron and CronSchedule(cron=args.cron)),
        parameters={"workspace": args.workspace},
        work_pool_name=args.pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
        concurrency_limit=1,  # a second run would only hold a worker while it waits
    )
    deployment.apply()
    print(f"coa/{args.pool} is deployed.")
