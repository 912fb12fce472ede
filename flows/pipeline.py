"""The pipeline as a Prefect flow, a task a stage: `python -m flows.pipeline [WORKSPACE]`.

DVC supplies the graph and decides what is stale, so this flow and `dvc repro` cannot disagree.
"""

import argparse
import os
import subprocess
import sys
from collections import deque
from graphlib import TopologicalSorter
from pathlib import Path

import pydot
from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.settings import PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS, temporary_settings


def _dvc(workspace: Path, *arguments: str) -> "subprocess.Popen[str]":
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # stages run `python`
    return subprocess.Popen(
        [sys.executable, "-m", "dvc", *arguments],
        cwd=workspace,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def read_graph(workspace: Path) -> dict[str, list[str]]:
    """Each stage, with the stages that it waits for."""
    dvc = _dvc(workspace, "dag", "--dot")
    output = dvc.communicate()[0]
    if dvc.returncode:
        raise RuntimeError(f"DVC cannot read the graph in {workspace}: {output.strip()}")
    (dot,) = pydot.graph_from_dot_data(output[output.index("strict digraph") :]) or []
    graph: dict[str, list[str]] = {node.get_name().strip('"'): [] for node in dot.get_nodes()}
    for edge in dot.get_edges():
        graph[str(edge.get_destination()).strip('"')].append(str(edge.get_source()).strip('"'))
    return graph


@task(task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(workspace: Path, stage: str) -> str:
    logger, tail = get_run_logger(), deque[str](maxlen=20)
    with _dvc(workspace, "repro", "--single-item", stage) as dvc:
        try:
            for line in filter(None, map(str.rstrip, dvc.stdout or ())):
                logger.info("%s", line)
                tail.append(line)
        except BaseException:
            dvc.terminate()  # the stage ends with it
            raise
    if dvc.returncode:
        raise RuntimeError(f"The stage {stage} failed:\n" + "\n".join(tail))
    return stage


@flow(name="coa")
def pipeline(workspace: Path = Path()) -> list[str]:
    """Stages run one after another, because each may need the whole GPU."""
    graph = read_graph(workspace)
    done: dict[str, str] = {}
    for stage in TopologicalSorter(graph).static_order():
        upstream = [done[name] for name in graph[stage]]
        done[stage] = run_stage(workspace, stage, wait_for=upstream)
    return list(done)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a workspace's stages as a Prefect flow.")
    parser.add_argument("workspace", type=Path, nargs="?", default=Path())
    # With no PREFECT_API_URL a temporary server starts, which is slow the first time.
    with temporary_settings({PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 180}):
        pipeline(parser.parse_args().workspace.resolve())
