"""Checks of the sandbox, the disk, and each stage's plan for the devices. Sizes are estimates."""

import re
import shutil
from collections.abc import Iterator

import psutil

from coa_core.commands.devices.demands import Demand, Demands
from coa_core.commands.devices.plan import Plan, Planner
from coa_core.commands.needs import CheckWarning, Needs
from coa_core.models.loading import device_of
from coa_core.models.shapes import GIB, shape_of
from coa_core.models.vllm.placement import Gpus
from coa_core.models.vllm.server import lora_rank_for
from coa_core.sandbox.runner import Sandbox
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from coa_core.training.learner.memory import trainable

_GB = 1e9


def described(text: str) -> Gpus:
    """Parses a node's GPUs, as in 8x80. Makers' GB are GiB, and the driver keeps about 1%."""
    if not (
        found := re.fullmatch(r"([1-9]\d{0,2}) *[x×*] *([1-9]\d{0,3}) *(?:gi?b)?", text.lower())
    ):
        raise UserError(f"--gpus {text!r}: give a node's GPUs and the GB of each, as in 8x80.")
    return Gpus(int(found[1]), 0.99 * int(found[2]) * GIB)


def present(needs: Needs) -> Gpus | None:
    return Gpus.present() if device_of(needs.params["rl"].hardware).type == "cuda" else None


def stages_with_models(needs: Needs) -> list[str]:
    demands = Demands(needs, foreseen=True)
    return [stage for stage in STAGES if (each := demands.of(stage)).phases or each.trained]


async def sandbox(needs: Needs) -> str:
    box = Sandbox(needs.params["rl"].sandbox)
    try:
        run = await box.run("print(6 * 7)")
    except UserError as error:  # Tasks of kind `code` would still need it.
        raise error if needs.params["rl"].tools.python else CheckWarning(error) from None
    if run.stdout.strip() != "42":
        raise UserError(
            f"Python does not run ({run.failure}). Raise sandbox.memory_mb or timeout_s."
        )
    return f"Python runs under {'bubblewrap' if box.isolated else 'Landlock and seccomp'}"


async def disk(needs: Needs) -> str:
    """Trained weights are kept as output, in DVC's cache, with Adam's in two checkpoints, and as
    up to three best ones on dev."""
    trained = sum(
        trainable(shape_of(m), own) for each in needs.learners.values() for m, own in each
    )
    needed, free = 0.5 * _GB + 11 * 4 * trained, shutil.disk_usage(".").free
    found = (
        f"{free / _GB:.0f} GB are free, and the run needs about {needed / _GB:.1f} beside downloads"
    )
    if free < needed:
        raise UserError(f"{found}. Free some space, or move the workspace.")
    return found


async def stage_plan(needs: Needs, stage: str, given: Gpus | None) -> str:
    demands, shared = Demands(needs, foreseen=True), needs.params["rl"]
    demand, gpus = demands.of(stage), given or present(needs)
    try:
        if demand.backend == "vllm":
            lora_rank_for(shared.sampler.vllm.max_lora_rank)
        plan = Planner(demand, shared.hardware, shared.sampler, gpus).plan()
    except UserError as error:
        raise UserError(f"{stage}: {error}") from None
    size = gpus.size if gpus else psutil.virtual_memory().available
    moment, used = max(plan.moments.items(), key=lambda each: max(each[1]))
    where = f"on GPU {used.index(max(used))}" if gpus else "that are free"
    found = f"{max(used) / GIB:.1f} of the {size / GIB:.0f} GiB {where}, while {moment}"
    if max(used) > size:
        raise UserError(
            f"{stage} needs about {found}. Use LoRA, fsdp2, gradient_checkpointing or a smaller "
            "model, or lower micro_batch_tokens, sampler.context_tokens or sampler.cache_tokens."
        )
    return "\n".join([f"at most {found}", *(_lines(demand, plan) if gpus else ())])


def _lines(demand: Demand, plan: Plan) -> Iterator[str]:
    for _, learner, _ in demand.trained[:1]:
        how = f", by {learner.strategy}" * (learner.processes * learner.nodes > 1)
        yield f"the learner has GPU {_listed(range(learner.processes))}{how}"
    for name, server in plan.servers.items():
        replicas = " | ".join(map(_listed, server.replicas))
        sleeps = ", and sleeps during updates" * bool(server.sleep)
        yield f"{name} has {server.gpu_memory:.0%} of GPU {replicas}{sleeps}"


def _listed(gpus: range | tuple[int, ...]) -> str:
    return ",".join(map(str, gpus))
