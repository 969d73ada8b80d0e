"""What the tests of each release's stored state share."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

from timbrel.storage.database.migrations import SCHEMA_VERSION

KILL_AT_STATEMENT_SCRIPT = """
import os, sqlite3, sys
from pathlib import Path
from timbrel.storage.database.connections import Database

def connect(*arguments, connect=sqlite3.connect, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(lambda text: sys.argv[2] in text and os.kill(os.getpid(), 9))
    return db

sqlite3.connect = connect
Database(Path(sys.argv[1]))
"""


def get_database_format(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def kill_during_migration(path, statement):
    """Migrate the database at `path` in a process that dies at SQL that contains `statement`."""
    result = subprocess.run([sys.executable, "-c", KILL_AT_STATEMENT_SCRIPT, path, statement])
    assert result.returncode == -signal.SIGKILL
    assert get_database_format(path) < SCHEMA_VERSION
