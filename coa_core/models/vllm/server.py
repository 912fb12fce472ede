"""A vLLM server on loopback that never outlives the process that started it."""

import asyncio
import importlib.util
import os
import sys
import tempfile
import time
from contextlib import suppress

from coa_core.models.loading import device_of, dtype_of
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.net import http
from coa_core.system.errors import UserError
from coa_core.system.processes import Child, free_port, under_torchrun

_TORCHRUN = ("RANK", "LOCAL_", "WORLD_SIZE", "MASTER_", "GROUP_", "ROLE_", "TORCHELASTIC_")
_ENVIRONMENT = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True",
    "VLLM_SERVER_DEV_MODE": "1",  # the sleep and weight routes
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
}


def arguments(base: str, context: int, hardware: Hardware, settings: SamplerSettings) -> list[str]:
    vllm = settings.vllm
    options = {
        "model": base,
        "host": "127.0.0.1",
        "dtype": str(dtype_of(hardware)).removeprefix("torch."),
        "max-model-len": context,
        "generation-config": "vllm",  # else the model's own top-k and top-p would apply
        "logprobs-mode": "processed_logprobs",  # else they would ignore the temperature
        "max-lora-rank": vllm.max_lora_rank,
        "max-loras": vllm.max_loras,
    }
    if device_of(hardware).type == "cuda":
        options["gpu-memory-utilization"] = vllm.gpu_memory
    flags = ["--enable-lora", *(["--enable-sleep-mode"] if vllm.sleep else [])]
    return [*(f"--{name}={value}" for name, value in options.items()), *flags, *vllm.args]


class Server:
    def __init__(self, python: str | None, arguments: list[str]) -> None:
        if python is None and importlib.util.find_spec("vllm") is None:
            raise UserError(
                "A stage has `backend: vllm`, but vLLM is not installed. Install the `vllm` extra, "
                "or set sampler.vllm.python or sampler.vllm.urls."
            )
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        command = [python or sys.executable, "-m", "vllm.entrypoints.openai.api_server"]
        self._child = Child([*command, f"--port={port}", *arguments], _environment(), self._log)
        self._process = self._child.process

    async def ready(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(http.HttpError):
                await http.request(
                    "GET", f"{self.url}/health", timeout_s=5, retries=0, max_bytes=99
                )
                return
            await asyncio.sleep(1)
        late = self._process.poll() is None
        cause = f"did not start in {timeout_s:g} s (sampler.vllm.startup_s)" if late else "exited"
        self._log.seek(0)
        raise UserError(f"The vLLM server {cause}. Its log ends:\n{self._log.read()[-4000:]}")

    def stop(self) -> None:
        self._child.stop()
        self._log.close()


def _environment() -> dict[str, str]:
    """Under torchrun each process has a server to itself, on its own GPU."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(_TORCHRUN)} | _ENVIRONMENT
    if under_torchrun():
        local, visible = int(os.environ["LOCAL_RANK"]), env.get("CUDA_VISIBLE_DEVICES")
        env["CUDA_VISIBLE_DEVICES"] = visible.split(",")[local] if visible else str(local)
    return env
