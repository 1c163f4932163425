"""Finding the SQLite file that a path or a URL names."""

import os
import re
from contextlib import suppress
from pathlib import Path

from optuna.storages import RDBStorage

# A URL that lacks a colon or a slash must not become a file with the password in its name.
_MISTYPED_URL = re.compile(r"[\w+]{2,}(:/|//)[^/]*:.*@")


def sqlite_file(location: str | os.PathLike[str]) -> Path | None:
    """Return the file that a path or a plain ``sqlite:///`` URL names, and else ``None``."""
    from sqlalchemy import make_url

    location = os.fspath(location)
    if not location.startswith("sqlite:///"):
        is_url = "://" in location or _MISTYPED_URL.match(location)
        return None if is_url else Path(location).resolve()
    # Optuna fills in "{SCHEMA_VERSION}". Braces that it cannot fill are part of the name.
    with suppress(LookupError, ValueError):
        location = RDBStorage._fill_storage_url_template(location)
    url = make_url(location)
    if url.query or not url.database or url.database == ":memory:":
        return None
    # SQLAlchemy takes ".." out of the path before any link is followed.
    return Path(os.path.abspath(url.database)).resolve()  # noqa: PTH100
