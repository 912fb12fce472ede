"""The user's own tools, rewards and teams, named in params by import path."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, update_wrapper
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from coa_core.system.errors import UserError
from coa_core.system.secrets import resolved, scrubbed


def check_import_path(path: str) -> str:
    module, _, name = path.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ValueError("write an import path as module:name, such as plugins.tools:Clock")
    return path


ImportPath = Annotated[str, AfterValidator(check_import_path)]


def load_plugin(path: str, key: str, options: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Loads a plugin that takes one argument, and binds its `options` by keyword."""
    found = find_plugin(path, key)
    refuse_unless_callable_with(found, path, key, None, **options)
    return update_wrapper(partial(found, **resolved(options, key)), found)


def find_plugin(path: str, key: str) -> Callable[..., Any]:
    """Imports from the workspace or an installed package. `key` is where params names it."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        found = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        cause = f"{type(error).__name__}: {scrubbed(str(error))}"
        raise UserError(
            f"{key}: cannot import {path} ({cause}). Check the path, and that its module is in "
            "this workspace or installed."
        ) from error
    if not callable(found):
        raise UserError(f"{key}: {path} is not a function or a class. Name one.")
    return found


def refuse_unless_callable_with(
    found: Callable[..., Any], path: str, key: str, /, *given: Any, **named: Any
) -> None:
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            inspect.signature(found).bind(*given, **named)
    except TypeError as error:
        wanted = "one argument and its `options`" if given else "its `options`"
        raise UserError(f"{key}: {path} must take {wanted} ({error}).") from None
