"""A fast SQLite storage for Optuna, and helpers for studies in any storage."""

from optuna_swarm.storage.batched import BatchedSQLiteStorage
from optuna_swarm.storage.database import StorageError

__all__ = ["BatchedSQLiteStorage", "StorageError"]
