"""A real MCP server: on standard input, or on the port that is its argument."""

import os
import sys
import threading
import time

from mcp.server import MCPServer
from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents

server = MCPServer("test", log_level="CRITICAL")


@server.tool(name="add-Up")
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@server.tool()
def about() -> str:
    """Tells its process and two variables, and from now on ignores the end of its input."""
    threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
    return f"{os.getpid()} {os.environ.get('GIVEN')} {os.environ.get('KEPT_BACK')}"


@server.tool()
def die() -> str:
    """Ends the server."""
    os._exit(1)


@server.tool()
def notice() -> CallToolResult:
    """Gives a summary, a page and data."""
    page = EmbeddedResource(resource=TextResourceContents(uri="quay://north", text="Closed."))
    return CallToolResult(
        content=[TextContent(text="One notice."), page], structured_content={"days": 2}
    )


@server.tool()
def boats() -> list[dict]:
    """Gives data that its text holds too."""
    return [{"name": "Tern"}, {"name": "Petrel"}]


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
