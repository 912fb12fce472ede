"""The built-in world: tasks that need tools, and an encyclopaedia, generated from a seed."""

import random
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle, islice

from coa_core.data.world.encyclopaedia import Encyclopaedia
from coa_core.data.world.problems import function_task, word_problem
from coa_core.system.errors import UserError
from coa_core.types import Passage, Task, derive_seed

# (domain, difficulty), dealt in this order to every split, so all have the same mix:
# half lookup (1 to 4 hops), three tenths math (1 to 3 operations), a fifth code.
_MIX = [
    *[("lookup", 2), ("math", 2), ("code", 1), ("lookup", 1), ("math", 1)],
    *[("lookup", 3), ("code", 2), ("lookup", 2), ("math", 3), ("lookup", 1)],
    *[("lookup", 2), ("math", 2), ("code", 1), ("lookup", 3), ("math", 1)],
    *[("lookup", 1), ("code", 2), ("lookup", 2), ("math", 2), ("lookup", 4)],
]
MAX_TASKS = 4000
REWORDED = "reworded"  # This split words its questions differently from all the others.


def build_world(seed: int, sizes: Mapping[str, int]) -> tuple[dict[str, list[Task]], list[Passage]]:
    """Builds tasks that share no start entity or instance. A split depends on earlier ones only."""
    if sum(sizes.values()) > MAX_TASKS:
        raise UserError(
            f"data.splits asks for {sum(sizes.values())} tasks, and the built-in world has "
            f"{MAX_TASKS}. Lower the sizes, or name your own files in data.files."
        )
    book = Encyclopaedia(random.Random(derive_seed(seed, "encyclopaedia")))
    makers = {"lookup": book.question, "math": word_problem, "code": function_task}
    used: set[str] = set()
    splits: dict[str, list[Task]] = {}
    for split, size in sizes.items():
        rng = random.Random(derive_seed(seed, "world", split))
        splits[split] = []
        for index, (domain, level) in enumerate(islice(cycle(_MIX), size)):
            while (task := makers[domain](rng, level, split == REWORDED)).id in used:
                pass  # The id names the instance.
            used.add(task.id)
            splits[split].append(replace(task, id=f"{split}-{index}", difficulty=str(level)))
    return splits, book.pages
