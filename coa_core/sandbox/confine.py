"""Lets a Linux process confine itself with nothing installed: Landlock, seccomp and no root.

Like `supervisor`, this is sent to the sandbox's interpreter and uses only the standard library.
"""
# ruff: noqa: PTH112

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_KEEP_CAPS, _SECCOMP, _SUBREAPER, _NO_NEW_PRIVS, _AMBIENT = 8, 22, 36, 38, 47
_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1, 2
SCOPES_SIGNALS = 6  # the first Landlock version that can confine signals


def landlock_version() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def adopt_orphans() -> None:
    _call("prctl", _SUBREAPER, 1, 0, 0, 0)


def keep_capabilities() -> None:
    """Keeps capabilities across the change of user, so that `restrict` can choose one."""
    _call("prctl", _KEEP_CAPS, 1, 0, 0, 0)


def restrict(readable: list[str], landlock: int, seccomp: bytes, was_root: bool) -> None:
    """Confines this process and its descendants for good. Only the working folder is writable."""
    _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
    # An interpreter under root's 0700 home must stay readable. Landlock still limits reads.
    # Containers grant root only the wider of the two capabilities.
    if not (was_root and (_keep_only(_CAP_DAC_READ_SEARCH) or _keep_only(_CAP_DAC_OVERRIDE))):
        _set_capabilities(0)
    _restrict_files(readable, landlock)
    program = ctypes.create_string_buffer(seccomp)
    header = struct.pack("HP", len(seccomp) // 8, ctypes.addressof(program))
    _call("prctl", _SECCOMP, 2, header, 0, 0)


def _call(function: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def _set_capabilities(bits: int) -> None:
    _call("capset", struct.pack("Ii", 0x20080522, 0), struct.pack("6I", bits, bits, bits, 0, 0, 0))


def _keep_only(capability: int) -> bool:
    try:
        _set_capabilities(1 << capability)
        _call("prctl", _AMBIENT, 2, capability, 0, 0)
    except OSError:
        return False
    return True


def _restrict_files(readable: list[str], version: int) -> None:
    every_right = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
    tcp = 3 if version >= 4 else 0
    scopes = 3 if version >= SCOPES_SIGNALS else 0  # signals and abstract sockets
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("QQQ", every_right, tcp, scopes), 24, 0)
    rules = dict.fromkeys([*readable, "/dev/urandom", "/dev/zero"], _EXECUTE | _READ_FILE)
    rules |= {path: rules[path] | _READ_DIR for path in readable if os.path.isdir(path)}
    rules |= {os.devnull: _READ_FILE | _WRITE_FILE, ".": every_right}
    for path, rights in rules.items():
        fd = os.open(path, os.O_PATH)
        _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
        os.close(fd)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
