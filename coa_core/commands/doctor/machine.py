"""Checks of the sandbox and the disk. Sizes are estimates from the models' shapes."""

import shutil

from coa_core.commands.needs import CheckWarning, Needs
from coa_core.models.shapes import shape_of
from coa_core.sandbox.runner import Sandbox
from coa_core.system.errors import UserError
from coa_core.training.learner.memory import trainable

_GB = 1e9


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
