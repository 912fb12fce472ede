"""The README.md of an export: what the model is, how to serve it, and what it scored."""

import json
from collections.abc import Sequence
from pathlib import Path

from coa_core import __version__
from coa_core.models.loading import base_of
from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.rollouts.tool_specs import ToolSpec
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, Checkpoint, checkpoint_named

TOOLS_FILE = "tools.json"


def model_card(checkpoint: Checkpoint, student: str, use: str) -> str:
    own = Path(checkpoint.source).parent in (paths.ARTIFACTS / "sft", paths.ARTIFACTS / "rl")
    base = base_of(checkpoint.source)
    base = student if own and base == checkpoint.source else base  # full weights name none
    header = {"library_name": "transformers", "pipeline_tag": "text-generation"}
    header |= {} if Path(base).exists() else {"base_model": base}
    lines = ["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---", ""]
    lines += ["# Chain-of-agents model", ""]
    lines += [f"Trained with coa-core {__version__}. The base model's licence applies to it.", ""]
    return "\n".join(lines + ["## Use", "", use, ""] * bool(use) + _results(checkpoint))


def use_in_tags(specs: Sequence[ToolSpec], system: str) -> str:
    prompt = agent_messages("", specs, system=system)[0]["content"].replace("\n", "\n    ")
    stops = ", ".join(f"`</{tag}>`" for tag in (*(spec.name for spec in specs), "answer"))
    return (
        f"The system prompt is:\n\n    {prompt}\n\n"
        f"Stop at {stops}. After a tool's closing tag, run the tool, append its output as "
        "`<observation>…</observation>`, and go on in the same turn. "
        '`coa ask --model FOLDER "question"` and `coa serve` do this.'
    )


def use_natively(parser: str) -> str:
    return f"""```sh
vllm serve FOLDER --host 127.0.0.1 --enable-auto-tool-choice --tool-call-parser {parser}
```

Send the tools in `{TOOLS_FILE}` as `tools`, run the `tool_calls` of each reply, and send back that
reply and the results. A conversation with no system message gets the one that the model was trained
with. A reply's `content` opens with the agent's steps in `<think>…</think>`. Keep them in the
conversation, and show a user only what follows."""


def _results(checkpoint: Checkpoint) -> list[str]:
    """Only if `evaluate` ran after these very weights were made."""
    file = paths.METRICS / "evaluate.json"
    for stage, row in json.loads(file.read_text()).items() if file.is_file() else ():
        record = paths.ARTIFACTS / stage / "models.json"
        fresh = stage in OWN and record.is_file() and record.stat().st_mtime <= file.stat().st_mtime
        if fresh and checkpoint_named(stage).source == checkpoint.source:
            return [
                "## Results",
                "",
                f"{row['accuracy']:.1%} right (95% interval {row['ci_low']:.1%} to "
                f"{row['ci_high']:.1%}) on {row['n']} tasks of the workspace's "
                f"{row.get('split', 'test')} split, with its tools, before merging.",
                "",
            ]
    return []
