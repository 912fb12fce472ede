import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from coa_core.sql.catalogue import Catalogue, SqlSettings
from coa_core.tools.sql import Databases

SHOP = """
CREATE TABLE maker (id INTEGER PRIMARY KEY, name TEXT, "order" INTEGER, "Home Town" TEXT);
CREATE TABLE item (id INT PRIMARY KEY, title TEXT, price NUMERIC, maker INT REFERENCES maker);
INSERT INTO maker VALUES (1, 'Venn', 2, 'Harlby'), (2, 'Orrin', 1, NULL);
INSERT INTO item VALUES (1, 'lamp', 12.5, 1), (2, 'rug', 40, 1);
INSERT INTO item VALUES (3, 'vase', 7, 2), (4, 'rug', 40, 2);
"""


def write_database(path, script=SHOP):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture
def shop(tmp_path):
    return write_database(tmp_path / "databases" / "shop" / "shop.sqlite")


@pytest.fixture(scope="session")
def postgres_url():
    """A real server, to which the tests connect as its superuser."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not (initdb := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", folder, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=boss", "--no-sync", "-E", "UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            with psycopg.connect(url := f"postgresql://boss@127.0.0.1:{port}/postgres") as opened:
                opened.execute(SHOP + "CREATE SEQUENCE counter;")
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, monkeypatch):
    if request.param == "sqlite":
        return {"databases": request.getfixturevalue("shop")}
    monkeypatch.setenv("SHOP_URL", request.getfixturevalue("postgres_url"))
    return {"url_env": "SHOP_URL"}


def toolbox(place, **more):
    settings = SqlSettings(**place, **more)
    return Databases(Catalogue(settings), settings, [], 8000)
