"""One run from the caller's side. It blocks, and returns when none of its processes is left."""

import os
import selectors
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from typing import IO

from coa_core.sandbox.isolation import Isolation
from coa_core.sandbox.job import encode_job, environment, interpreter, wall_limit_s
from coa_core.sandbox.result import Run, last_error
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.errors import Outage

_START_S = 30  # for the interpreter to start on an overloaded machine


class SupervisorSocket:
    """The socket to a run's supervisor. Any thread may hang up, which ends the run."""

    def __init__(self) -> None:
        self.ours, self.theirs = socket.socketpair()

    def hang_up(self) -> None:
        with suppress(OSError):
            self.ours.shutdown(socket.SHUT_WR)


def execute(
    code: str, stdin: str, settings: SandboxSettings, isolation: Isolation, line: SupervisorSocket
) -> Run:
    with ExitStack() as stack:
        stack.enter_context(line.ours)
        stack.enter_context(line.theirs)
        scratch = ""
        command, inherited = list(isolation.bubblewrap), [line.theirs.fileno()]
        if not isolation.bubblewrap:
            folder = tempfile.TemporaryDirectory(prefix="coa-", ignore_cleanup_errors=True)
            scratch = stack.enter_context(folder)
        elif isolation.seccomp:
            inherited.append(stack.enter_context(_unnamed_file(isolation.seccomp)).fileno())
            command += ["--seccomp", str(inherited[-1])]
        job = encode_job(code, settings, isolation, line.theirs.fileno(), scratch)
        inherited.append(stack.enter_context(_unnamed_file(job)).fileno())
        process = subprocess.Popen(
            command + interpreter(inherited[-1]),
            stdin=stack.enter_context(_unnamed_file(stdin.encode(errors="replace"))),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=scratch or "/",
            env=environment(scratch or "/tmp"),
            pass_fds=inherited,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(line.hang_up)
        line.theirs.close()
        stdout, stderr, report = _collect(process, line, settings)

    def text(data: bytes) -> str:
        decoded = data[: settings.max_output_bytes].decode(errors="replace")
        return decoded.replace(scratch, "/tmp") if scratch else decoded

    started, _, ending = report.decode().partition(" ")
    if started != "started":
        raise Outage(f"the sandbox did not start: {last_error(stderr.decode(errors='replace'))}")
    if len(stdout) + len(stderr) > settings.max_output_bytes:
        return Run(text(stdout), text(stderr), None, "output")
    if ending == "full":
        return Run(text(stdout), text(stderr), None, "disk")
    if ending in ("timeout", "stopped"):
        return Run(text(stdout), text(stderr), None, "time")
    return Run(text(stdout), text(stderr), int(ending or -signal.SIGKILL))


def _unnamed_file(data: bytes) -> IO[bytes]:
    """Not a pipe: contest solutions ask for the size of their input, and reopen it."""
    in_memory = hasattr(os, "memfd_create")
    file = os.fdopen(os.memfd_create("input"), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def _collect(
    process: subprocess.Popen[bytes], line: SupervisorSocket, settings: SandboxSettings
) -> tuple[bytes, bytes, bytes]:
    assert process.stdout and process.stderr
    stdout, stderr, report = bytearray(), bytearray(), bytearray()
    deadline = time.monotonic() + wall_limit_s(settings) + _START_S
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        selector.register(line.ours, selectors.EVENT_READ, report)
        while selector.get_map():
            if time.monotonic() > deadline:
                process.kill()
                break
            for key, _ in selector.select(1):
                if not (chunk := os.read(key.fd, 2**16)):
                    selector.unregister(key.fileobj)
                    if key.data is report:  # only a process that got away can still write
                        deadline = time.monotonic() + 2
                elif key.data is report or len(stdout) + len(stderr) <= settings.max_output_bytes:
                    key.data.extend(chunk)
            if len(stdout) + len(stderr) > settings.max_output_bytes:
                line.hang_up()
    return bytes(stdout), bytes(stderr), bytes(report)
