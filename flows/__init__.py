"""Prefect flows over the graph in dvc.yaml."""

from coa_core.system import telemetry

telemetry.switch_off()  # before Prefect reads its settings
