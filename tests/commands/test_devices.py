"""The plan for the devices, on the presets' real model shapes."""

import re
from contextlib import chdir
from functools import cache
from importlib.resources import files

import pytest
import torch
from transformers import AutoConfig

from coa_core.commands.devices import plan as planning
from coa_core.commands.devices.demands import Demands
from coa_core.commands.devices.plan import Planner
from coa_core.commands.doctor.machine import described, stages_with_models
from coa_core.commands.doctor.run import doctor
from coa_core.commands.needs import Needs
from coa_core.models import shapes
from coa_core.models.settings import Hardware, Placement
from coa_core.models.shapes import GIB, shape_of
from coa_core.models.vllm.placement import Gpus
from coa_core.models.vllm.server import arguments
from coa_core.params import read_params
from coa_core.presets import params_text
from coa_core.system.errors import UserError
from tests.graph import ROOT
from tests.workspace import edit

# The published width, width of the MLP, layers, heads, kv heads and vocabulary.
QWEN = {
    "3B": (2048, 11008, 36, 16, 2, 151936),
    "7B": (3584, 18944, 28, 28, 4, 152064),
    "32B": (5120, 27648, 64, 40, 8, 152064),
}
FULL_WEIGHTS = {"learning_rate": 1e-5, "lora_rank": None}
TEACHER, STUDENT = "Qwen/Qwen2.5-32B-Instruct", "Qwen/Qwen2.5-3B-Instruct"
PRESETS = {file.name.removesuffix(".yaml"): file for file in files("coa_core.presets").iterdir()}
FOR_GPUS = sorted(n for n, f in PRESETS.items() if f.suffix == ".yaml" and "cuda" in f.read_text())


def preset_text(preset):
    return params_text(preset, (ROOT / "params.yaml").read_text())


@pytest.fixture(autouse=True)
def published_shapes(monkeypatch, tmp_path):
    def config(source):
        size = re.search(r"\d+B", source)[0]
        keys = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
        shape = dict(zip((*keys, "num_key_value_heads", "vocab_size"), QWEN[size], strict=True))
        return AutoConfig.for_model("qwen2", **shape, tie_word_embeddings=size == "3B")

    monkeypatch.setattr(shapes, "load_config", cache(config))
    with chdir(tmp_path):
        yield


@pytest.fixture
def plans(tmp_path):
    def make(preset, gpus, changes=()):
        (tmp_path / "params.yaml").write_text(preset_text(preset))
        edit(tmp_path, dict(changes))
        needs = Needs(params := read_params())
        demands, shared = Demands(needs, foreseen=True), params["rl"]
        return {
            stage: Planner(
                demands.of(stage), shared.hardware, shared.sampler, described(gpus)
            ).plan()
            for stage in stages_with_models(needs)
        }

    return make


def test_a_shape_has_the_published_size():
    shape = shape_of(TEACHER)
    assert round(shape.weight_bytes(2) / GIB) == 61
    assert 2 * shape.kv_values == 256 * 1024  # bytes a token


@pytest.mark.parametrize("preset", FOR_GPUS)
def test_every_preset_fits_the_hardware_that_it_names_at_every_moment(plans, preset):
    named = re.search(r"(\d+ × \d+) GB", PRESETS[preset].read_text())[1]
    gpus, found = described(named), plans(preset, named)
    assert len(FOR_GPUS) == 5 and len(found) >= 3
    for stage, plan in found.items():
        assert all(max(used) <= 0.93 * gpus.size for used in plan.moments.values()), stage
        assert all(min(used) > 2 * GIB for used in plan.moments.values()), "a GPU is idle"
        for name, server in plan.servers.items():
            origin = name if "Qwen" in name else read_params()["sft"].student
            room = server.gpu_memory * gpus.size * server.tensor_parallel
            assert room > shape_of(origin).weight_bytes(2) + 4 * GIB
            assert server.sleep == (stage in ("sft", "rl", "comas"))


def test_a_large_teacher_is_split_and_replicated_over_all_gpus(plans):
    (teacher,) = plans("paper-code", "8x80")["generate"].servers.values()
    assert (teacher.replicas, teacher.gpu_memory > 0.85) == ([(0, 1), (2, 3), (4, 5), (6, 7)], True)


def test_four_agents_have_eight_servers_and_not_thirty_two(plans):
    servers = plans("paper-comas", "8x80")["comas"].servers
    assert list(servers) == [f"artifacts/comas/agent{number}" for number in range(4)]
    assert sorted(gpu for server in servers.values() for gpu in server.gpus) == list(range(8))


@pytest.mark.parametrize(("gpus", "expected"), [("4x80", (1, 2, 3)), ("1x80", (0,))])
def test_a_sampler_that_overlaps_takes_the_spare_gpus_and_never_sleeps(plans, gpus, expected):
    plan = plans("gpu", gpus, {"rl.max_staleness": 1})["rl"]
    assert (plan.servers[STUDENT].gpus, plan.servers[STUDENT].sleep) == (expected, False)
    assert max(plan.moments["updating"]) < 75 * GIB


def test_an_override_is_kept_and_the_rest_is_planned_around_it(plans):
    fixed = {TEACHER: {"gpus": [4, 5, 6, 7], "tensor_parallel": 4, "gpu_memory": 0.5}}
    changes = {"sampler.vllm.models": fixed, "judge": STUDENT}
    servers = plans("paper-code", "8x80", changes)["generate"].servers
    assert servers[TEACHER] == Placement((4, 5, 6, 7), 4, 0.5, False)
    assert servers[STUDENT].gpus == (0, 1, 2, 3)


def test_a_model_with_running_replicas_takes_no_gpu(plans):
    urls = {TEACHER: ["http://127.0.0.1:8000"]}
    assert plans("paper-code", "8x80", {"sampler.vllm.urls": urls})["generate"].servers == {}


@pytest.mark.parametrize(
    ("preset", "gpus", "changes", "said"),
    [
        ("paper-code", "1x40", {}, "generate: The vLLM servers do not fit.*32B-Instruct needs 72"),
        ("paper-code", "4x80", {}, "sft: learner.processes is above the 4 GPUs"),
        ("paper-code", "8x80", {"sft.learner.strategy": "ddp"}, "sft: The vLLM servers do not fit"),
        ("paper-code", "8x80", {"sft": {"learner": FULL_WEIGHTS}}, r"sft needs about 1\d\d"),
        ("gpu", "1x80", {"sampler.vllm.gpu_memory": 0.1}, "generate: The vLLM servers do not fit"),
        ("gpu", "1x80", {"judge": TEACHER}, "generate: The vLLM servers do not fit"),
        ("paper-code", "8x80", {"sft.learner.lora_rank": 600}, "up to rank 512"),
    ],
)
def test_the_doctor_refuses_what_cannot_fit(tmp_path, capsys, preset, gpus, changes, said):
    (tmp_path / "params.yaml").write_text(preset_text(preset))
    edit(tmp_path, changes)
    with pytest.raises(UserError, match="checks failed"):
        doctor(gpus=gpus)
    assert re.search(f"FAIL.*{said}", capsys.readouterr().out)


def test_the_doctor_prints_the_plan_for_gpus_that_are_only_described(tmp_path, capsys):
    (tmp_path / "params.yaml").write_text(preset_text("paper-web"))
    doctor(gpus="8 × 80 GB")
    assert re.search(
        rf"{TEACHER} has 9\d% of GPU 0,1 \| 2,3 \| 4,5 \| 6,7", capsys.readouterr().out
    )
    with pytest.raises(UserError, match="as in 8x80"):
        doctor(gpus="eight")


def test_a_stage_starts_its_servers_by_the_plan_and_for_the_largest_adapter(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "device_of", lambda _: torch.device("cuda"))
    monkeypatch.setattr(Gpus, "present", lambda: described("8x80"))
    (tmp_path / "params.yaml").write_text(preset_text("paper-code"))
    edit(tmp_path, {"sft.learner.lora_rank": 48})
    vllm = planning.placed("generate", read_params()).sampler.vllm
    flags = arguments(TEACHER, 99, Hardware("cpu"), vllm, vllm.wish(TEACHER))
    assert {"--tensor-parallel-size=2", "--max-lora-rank=64"} <= set(flags)
    assert any(flag.startswith("--gpu-memory-utilization=0.9") for flag in flags)
