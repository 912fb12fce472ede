"""The parcel carrier's MCP server, which each stage starts and ends."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("carrier", log_level="WARNING")


@server.tool()
def track_parcel(parcel: str) -> str:
    """Asks the carrier what became of a parcel."""
    with closing(sqlite3.connect(Path(__file__).with_name("shop.sqlite"))) as db:
        found = db.execute("SELECT state FROM parcels WHERE code = ?", [parcel]).fetchone()
    return found[0] if found else "No such parcel."


if __name__ == "__main__":
    server.run()
