"""Runs one benchmark. The last line of its output is JSON."""

import argparse
import importlib
import json

from benchmarks.compare import compare
from coa_core.system import telemetry

COMPARED = {  # with the tokens of a prompt, where prompts are random words
    "agent_step": 0,
    "rl_step": 256,
    "rl_step_short": 32,
    "sft": 0,
    "decode": 64,
    "decode_int8": 48,
}
ALONE = ("generate", "int8_agreement", "overlap", "sandbox", "search")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=[*COMPARED, *ALONE])
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--dtype", choices=["auto", "mixed"], default="mixed")
    parser.add_argument("--model", help="a Hugging Face name or a folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="SIDE", help="run just these sides")
    args = parser.parse_args()
    telemetry.switch_off()
    if args.name in ALONE:
        print(json.dumps(importlib.import_module(f"benchmarks.{args.name}").run()))
    else:
        print(json.dumps(compare(args, COMPARED[args.name])))


if __name__ == "__main__":
    main()
