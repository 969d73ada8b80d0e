"""The schema file against the migrations, and the creation and backup of a database."""

import re
import sqlite3
import stat
from contextlib import closing

import pytest

from timbrel.storage.database import migrations
from timbrel.storage.database.backups import back_up_database
from timbrel.storage.database.connections import Database


def describe_schema(db):
    """Return the tokens of each object's definition, without comments, and the version pragmas."""
    definitions = {
        name: re.findall(r"'[^']*'|\w+|[^\s\"]", re.sub(r"--.*", "", sql or ""))
        for name, sql in db.execute("SELECT name, sql FROM sqlite_schema")
    }
    pragmas = ("application_id", "user_version")
    return definitions | {name: db.execute(f"PRAGMA {name}").fetchall() for name in pragmas}


def test_a_new_database_has_the_schema_that_the_migrations_produce(tmp_path):
    with (
        closing(Database(tmp_path / "library.sqlite")) as created,
        closing(sqlite3.connect(":memory:", autocommit=True)) as migrated,
    ):
        migrations.migrate_database(migrated, 0)
        assert describe_schema(created.db) == describe_schema(migrated)


def test_all_migration_steps_are_in_the_transaction_of_the_caller():
    with closing(sqlite3.connect(":memory:", autocommit=True)) as db:
        empty_schema = describe_schema(db)
        db.execute("BEGIN")
        migrations.migrate_database(db, 0)
        db.execute("ROLLBACK")
        assert describe_schema(db) == empty_schema


@pytest.mark.parametrize("replaces_file", [False, True])
def test_only_the_owner_can_read_a_backup(tmp_path, replaces_file):
    Database(path := tmp_path / "library.sqlite").close()
    target = tmp_path / "backup.sqlite"
    if replaces_file:
        target.touch()
        target.chmod(0o644)
    back_up_database(path, target)
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_free_pages_are_released(tmp_path):
    with closing(Database(tmp_path / "library.sqlite")) as database:
        database.db.execute("INSERT INTO summaries VALUES (1, zeroblob(10000000))")
        assert not database.has_free_pages()
        database.db.execute("DELETE FROM summaries")
        assert database.has_free_pages()
        database.release_free_pages()
        assert not database.has_free_pages()
