"""The first process of a run: it forks the program, times it, and ends all that it started.

Every import here is paid on every call, hence no pathlib, contextlib, signal or typing. The line
to the caller is a socket. We write "started" and then how the program ended; when the caller
hangs up, or dies, the run ends.
"""
# ruff: noqa: PTH123, PTH208

import _signal
import builtins
import os
import resource
import select
import sys
import time

_NOBODY = 65534
_DISK_BYTES = 128 * 2**20  # as much as bubblewrap's two scratch folders hold


def main(job: dict) -> None:
    line = job["line"]
    confine: dict = {}
    if job["confine"]:
        exec(job["confine"], confine)
        confine["adopt_orphans"]()
    pid = os.fork()
    if pid == 0:
        _enter(job, confine)
        os.write(line, b"started ")
        os.closerange(3, max(job["line"] + 1, 256))
        _execute(job["code"])
        return
    ending = _watch(pid, line, job["timeout_s"], job["wall_s"], job["scratch"])
    if os.getpid() != 1:  # else the kernel does this when we exit
        _end_all(pid)
    try:
        os.write(line, ending.encode())
    except OSError:  # the caller has died, and cannot clean up
        if job["scratch"]:
            __import__("shutil").rmtree(job["scratch"], ignore_errors=True)
    os._exit(0)


def _enter(job: dict, confine: dict) -> None:
    os.setpgid(0, 0)
    was_root = os.getuid() == 0
    if was_root:  # root ignores the process limit, which is counted by user
        if confine:
            confine["keep_capabilities"]()
        if not _become(job["user"], job["scratch"]):
            _become(_NOBODY, job["scratch"])
    for name, value in job["limits"].items():
        hard = resource.getrlimit(getattr(resource, name))[1]
        value = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(getattr(resource, name), (value, value))
    if confine:
        confine["restrict"](*job["restrictions"], was_root)


def _become(user: int, scratch: str) -> bool:
    try:
        if scratch:
            os.chown(scratch, user, user)
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    except OSError:  # a user namespace maps only some ids
        return False
    return True


def _execute(code: str) -> None:
    def flush_and_exit(*_: object) -> None:
        try:
            sys.stdout.flush()
        finally:
            os._exit(1)

    _signal.signal(_signal.SIGTERM, flush_and_exit)
    sys.set_int_max_str_digits(0)
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` would have added them
    if "random" in code:
        __import__("random").seed(0)
    sys.argv = ["<code>"]
    module = sys.modules["__main__"] = type(sys)("__main__")
    try:
        exec(compile(code, "<code>", "exec"), vars(module))
    except SystemExit:
        raise
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next  # all but this one
        sys.__excepthook__(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


def _watch(pid: int, line: int, timeout_s: float, wall_s: float, scratch: str) -> str:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    start, allowed = time.monotonic(), timeout_s
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return str(os.waitstatus_to_exitcode(status))
        spent = time.monotonic() - start
        if spent >= allowed:
            allowed = min(timeout_s + _queued_s(pid), wall_s)
        if spent >= allowed:
            os.kill(pid, _signal.SIGTERM)  # so that what it has printed is not lost
            select.select([woken, line], [], [], 0.25)
            return "timeout"
        if scratch and _is_overfull(scratch):
            return "full"
        wait_s = min(allowed - spent, 0.02 if scratch else 9)
        ready = select.select([woken, line], [], [], wait_s)[0]
        if line in ready:
            return "stopped"
        if ready:
            os.read(woken, 4096)


def _is_overfull(scratch: str) -> bool:
    """Measures the scratch folder, on disk without bwrap. An unreadable one counts as full."""
    folders, size = [scratch], 0
    while folders and size <= _DISK_BYTES:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    size += max(4096, entry.stat(follow_symlinks=False).st_blocks * 512)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except FileNotFoundError:
            pass
        except OSError:
            return True
    return size > _DISK_BYTES


def _queued_s(pid: int) -> float:
    """Returns how long the program has waited for a core, which is not charged to it."""
    waits = [0]
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/schedstat", "rb") as file:
                waits.append(int(file.read().split()[1]))
    except OSError:
        pass
    return max(waits) / 1e9


def _end_all(pid: int) -> None:
    try:
        if os.waitpid(pid, os.WNOHANG)[0] == 0:  # alive, and maybe not yet in its own group
            os.kill(pid, _signal.SIGKILL)
    except ChildProcessError:
        pass
    try:
        os.killpg(pid, _signal.SIGKILL)
        while True:
            os.waitpid(-pid, 0)
    except OSError:
        pass
