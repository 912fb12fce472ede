"""The domain of a benchmark, or of an MMLU subject."""

import re

from coa_core.data.files.record import plain_name
from coa_core.types import Kind

_SETS = {
    "math": r"math|gsm|aime|aqua|svamp|olympiad|minerva|(\b|_)amc",
    "code": r"humaneval|mbpp|code|coding",
    "science": r"gpqa|^sci|^arc$",
    "medicine": r"^(pub)?med",
    "finance": r"^fin(anc|qa)|^fpb$",
    "lookup": r"(\b|_)nq(\b|_)|hotpot|2wiki|musique|triviaqa|popqa|bamboogle|gaia",
}
# In order: "medical_genetics" is medicine, and "computer_science" is no natural science.
_SUBJECTS = {
    "medicine": r"medic|clinical|anatomy|health|nutrition|virology|human_aging",
    "code": r"computer|machine_learning",
    "math": r"math|algebra|statistics|formal_logic",
    "finance": r"econom|accounting|business|financ|marketing|management",
    "science": r"physics|chemistry|biology|astronomy|engineering",
}


def usual_domain(kind: Kind) -> str:
    return {"text": "lookup", "math": "math", "code": "code", "sql": "sql"}.get(kind, "general")


def domain_of_set(name: str) -> str:
    return _first(_SETS, name)


def domain_of_subject(subject: str) -> str:
    return _first(_SUBJECTS, subject) or "general"


def _first(patterns: dict[str, str], name: str) -> str:
    return next((key for key, words in patterns.items() if re.search(words, plain_name(name))), "")
