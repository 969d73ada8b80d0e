"""The stored models, and the extractors whose results are required."""

import time
from collections.abc import Collection
from sqlite3 import Connection

from timbrel.pipeline.model_file import Model
from timbrel.storage.catalog.track_states import bump_revision, update_state
from timbrel.storage.database.settings import get_setting, set_setting
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    delete_rows,
    fetch_column,
    fetch_scalar,
    to_json_array,
)

_MAX_STORED_MODELS = 8
_RESULT_RETENTION_SECONDS = 30 * 24 * 3600
"""How long results that no recipe requires are kept, so that switching back needs no analysis."""
_ADD_EXTRACTORS_SQL = "INSERT OR IGNORE INTO extractors SELECT value, 0, NULL FROM json_each(?)"


def add_model(db: Connection, model: Model) -> int:
    """Store `model` unless it is already stored, and return its ID."""
    model_id = fetch_scalar(db, "SELECT id FROM models WHERE hash = ?", model.hash)
    insert = "INSERT INTO models (hash, recipe, data) VALUES (?, ?, ?) RETURNING id"
    return int(
        model_id or fetch_scalar(db, insert, model.hash, model.manifest.recipe_key, model.data)
    )


def load_model(db: Connection, model_id: int) -> Model:
    """Return the stored model with `model_id`."""
    return Model(fetch_scalar(db, "SELECT data FROM models WHERE id = ?", model_id))


def list_model_ids(db: Connection, recipe_key: str | None = None) -> list[int]:
    """Return the IDs of the models of `recipe_key`, or with None of all models, newest first."""
    query = "SELECT id FROM models WHERE recipe = coalesce(?, recipe) ORDER BY id DESC"
    return fetch_column(db, query, recipe_key)


def get_serving_model_id(db: Connection) -> int | None:
    """Return the ID of the model whose vectors answer queries, if there is one."""
    model_id: int | None = get_setting(db, "model")
    return model_id


def get_last_result_id(db: Connection) -> int:
    """Return a lower bound for the row IDs of all results that are stored from now on."""
    return int(fetch_scalar(db, "SELECT max(rowid) FROM results") or 0)


def set_serving_model(
    db: Connection, model_id: int, keys: Collection[int], first_result_id: int | None = None
) -> None:
    """Serve the model `model_id`, whose extractors are `keys`, and delete the oldest models.

    Tracks that have a result with a row ID of at least `first_result_id` get a new revision.
    """
    set_setting(db, "model", model_id)
    db.execute(_ADD_EXTRACTORS_SQL, (to_json_array(keys),))
    db.execute(f"UPDATE extractors SET serving = key IN {JSON_VALUES_SQL}", (to_json_array(keys),))
    update_state(db, "1")
    if first_result_id is not None:
        has_new_result = "recording IN (SELECT recording FROM results WHERE rowid >= ?)"
        bump_revision(db, has_new_result, first_result_id)
    delete_rows(db, "models", "id", set(list_model_ids(db)[_MAX_STORED_MODELS:]) - {model_id})


def set_required_extractors(db: Connection, keys: Collection[int]) -> None:
    """Mark the extractors `keys` as required, and delete the expired results of the others."""
    now = round(time.time())
    db.execute(_ADD_EXTRACTORS_SQL, (to_json_array(keys),))
    db.execute(
        f"""UPDATE extractors SET unwanted_since =
        iif(serving OR key IN {JSON_VALUES_SQL}, NULL, coalesce(unwanted_since, ?))""",
        (to_json_array(keys), now),
    )
    query = "DELETE FROM extractors WHERE unwanted_since < ? RETURNING key"
    if expired_keys := fetch_column(db, query, now - _RESULT_RETENTION_SECONDS):
        for table in ("results", "differences"):
            delete_rows(db, table, "extractor", expired_keys)
        db.execute("UPDATE recordings SET finished = NULL")
