"""Connections, the schema and its migrations, and backups.

Other packages import these names from here, so that only storage depends on `sqlite3`.
"""

from sqlite3 import Connection
from sqlite3 import Error as DatabaseError

from timbrel.storage.database.sql import open_read_only

__all__ = ["Connection", "DatabaseError", "open_read_only"]
