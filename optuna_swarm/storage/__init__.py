"""Batched writes to Optuna's SQLite schema."""

from optuna_swarm.storage.batched import BatchedSQLiteStorage
from optuna_swarm.storage.database import StorageError

__all__ = ["BatchedSQLiteStorage", "StorageError"]
