"""Prefect flows over the graph in dvc.yaml."""

from coa_core import telemetry

telemetry.switch_off()  # before Prefect reads its settings
