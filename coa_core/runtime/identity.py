"""What a model's work depends on beside its settings: the key under which results are kept."""

import ast
import hashlib
import importlib.util
from pathlib import Path
from typing import Any

from coa_core.runtime import paths
from coa_core.sql.catalogue import Catalogue
from coa_core.system.sealed import digest_of
from coa_core.system.settings import Settings, result_settings
from coa_core.tools.search import index_digest
from coa_core.tools.settings import ToolSettings


def tool_digests(settings: ToolSettings) -> list[str]:
    """Of the passages in the index, of each tool's module, and of the files that tools use."""
    own = [each.path for each in settings.custom.values()]
    own += [settings.environment.path] if settings.environment else []
    specs = filter(None, (importlib.util.find_spec(each.partition(":")[0]) for each in own))
    files = [Path(spec.origin or "-") for spec in specs]
    files += [paths.TOOL_FILES] * any(paths.TOOL_FILES.glob("[!.]*"))
    databases = Catalogue(settings.sql).digests if settings.sql else []
    return [index_digest(paths.INDEX), *map(digest_of, files), *databases]


def stage_inputs(params: Settings) -> dict[str, Any]:
    """A stage's result settings, and the content of the databases that they name."""
    sql = getattr(getattr(params, "tools", None), "sql", None)
    joined = "".join(Catalogue(sql).digests).encode() if sql else b""
    return result_settings(params) | (
        {"databases": hashlib.sha256(joined).hexdigest()} if sql else {}
    )


def program_digest(code: Path) -> str:
    """Of what a module or a package's modules do, whatever their comments and layout."""
    modules = [code] if code.is_file() else sorted(code.glob("*.py"))
    trees = (ast.parse(path.read_bytes()) for path in modules)
    source = "\n".join(ast.unparse(_WithoutDocstrings().visit(tree)) for tree in trees)
    return hashlib.sha256(source.encode()).hexdigest()


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
