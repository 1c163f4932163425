"""A password is never shown, and an unescaped one still reaches the right server."""

import socket
import traceback

import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st

from optuna_swarm import open_storage
from optuna_swarm.reporting.passwords import hide_passwords
from optuna_swarm.storage import StorageError, opening
from optuna_swarm.storage.opening import escape_url

USERS = ["me", "me@lab.org", "lab/me"]
PASSWORDS = ["s3cret7", "s3c@ret7", "s3c/ret7", "s3c:ret7", "s3c ret7", "s3c'\"ret7", "s3c://ret7"]
PASSWORDS += ["s3c@r/e?t#ret7", "s3c&ret7", "s3c;ret7", "7773/ret7", "@s3c@ret7@"]
every_password = pytest.mark.parametrize("password", PASSWORDS)


@every_password
@pytest.mark.parametrize("user", USERS)
def test_a_password_before_the_host(user, password):
    url = f"postgresql://{user}:{password}@host:5432/db?sslmode=require"
    hidden = f"postgresql://{user}:***@host:5432/db?sslmode=require"
    for text in ("{0}", "Cannot open {0} today.", "From {0} to {0}.", "a='{0}', b=\"{0}\"\n{0}"):
        assert hide_passwords(text.format(url)) == text.format(hidden)
    expected = sqlalchemy.URL.create(
        "postgresql", user, password, "host", 5432, "db", {"sslmode": "require"}
    )
    assert sqlalchemy.make_url(escape_url(url)) == expected


@every_password
def test_a_password_in_the_query(password):
    url = f"postgresql://host:5432/db?password={password}&user=me@lab"
    assert hide_passwords(url) == "postgresql://host:5432/db?password=***&user=me@lab"
    query = {"password": password, "user": "me@lab"}
    expected = sqlalchemy.URL.create("postgresql", None, None, "host", 5432, "db", query)
    assert sqlalchemy.make_url(escape_url(url)) == expected
    shown = hide_passwords(f"Model(storage={f'mysql://host/db?pwd={password}'!r}, seed=1)")
    assert shown == "Model(storage='mysql://host/db?pwd=***', seed=1)".replace("'", shown[14])


@given(st.text("pq1@/:?#&;'\" ,()[]\\", min_size=1))
def test_any_punctuation_in_a_password(password):
    url = f"postgresql://me@lab:{password}@host/db"
    assert hide_passwords(f"At {url} now") == "At postgresql://me@lab:***@host/db now"
    parsed = sqlalchemy.make_url(escape_url(url))
    assert (parsed.username, parsed.password, parsed.host) == ("me@lab", password, "host")


@pytest.mark.parametrize(
    "text",
    [
        "mssql+pyodbc:///?odbc_connect=DRIVER%3Dx%3BUID%3Dme%3BPWD%3Ds3cret7%3B",
        "mssql+pyodbc:///?odbc_connect=DRIVER={ODBC 18};PWD={s3c;ret7};UID=me",
        "postgresql://me:s3cret7",
        "postgresql://me:s3c ret7/db",
        "postgresql://me:s3cret7@host:port/db",
        "postgresql://:s3cret7@[::1/db",
        "postgresql:/me:s3cret7@host/db",
        "postgresql//me:s3cret7@host/db",
        "host=here password='s3c ret7'",
        "http://here:8080/ and mysql://me:s3cret7@host/db",
        "sqlite:///a.db,mysql://me@host/db,mysql://me:s3cret7@host/db",
        "mysql://me:s3c@host/db?password=ret7 and mysql://me:s3cret7@host/db",
    ],
)
def test_odd_and_broken_urls(text):
    hidden = hide_passwords(text)
    assert "s3c" not in hidden and "ret7" not in hidden
    assert hide_passwords(hidden) == hidden


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me@host:5432/db",
        "postgresql://me@[::1]:5432/db",
        "postgresql://[2001:db8::1]/db",
        "postgresql://me@[2001:db8::1]/db",
        "postgresql://host:5432/db?user=me@lab",
        "sqlite:///C:/runs/me@lab/study.db",
        "http://127.0.0.1:8080/",
    ],
)
def test_a_url_without_a_password_stays_as_it_is(url):
    assert hide_passwords(f"See {url}.") == f"See {url}."


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:p%40ss@host/db?application_name=a@b",
        "postgresql://me@lab@host/db",
        "postgresql://me:pw@[::1]:5432/db",
        "sqlite:///C:/me@lab/a@b.db?timeout=5",
    ],
)
def test_a_url_that_sqlalchemy_reads_well_keeps_its_meaning(url):
    assert sqlalchemy.make_url(escape_url(url)) == sqlalchemy.make_url(url)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://me@lab:s3c@r/e ret7@127.0.0.1:{port}/db", "port {port} failed"),
        ("postgresql://me:{{s3c}}ret7@127.0.0.1:{port}/db", "port {port} failed"),
        ("postgresql://127.0.0.1:{port}/db?user=me@lab&password=s3c@ret7", "port {port} failed"),
        ("nosuchdb://me@lab:s3cret7@127.0.0.1:{port}/db", "nosuchdb"),
        ("postgresql://me:s3cret7", "no valid URL"),
        ("postgresql:/me:s3cret7@127.0.0.1:{port}/db", "must be a database URL"),
    ],
)
def test_an_error_names_the_server_and_not_the_password(url, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(opening, "_CONNECTION_ATTEMPTS", 1)
    with socket.socket() as closed:  # It is bound and not listening, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with (
            pytest.raises((StorageError, ValueError), match=message.format(port=port)) as caught,
            open_storage(url.format(port=port)),
        ):
            pass
    printed = "".join(traceback.format_exception(caught.value))
    assert "s3c" not in printed and "ret7" not in printed
    assert not list(tmp_path.iterdir())


def test_a_driver_cannot_quote_what_may_be_a_password(monkeypatch):
    def refuse(url, **options):
        raise RuntimeError(f"unknown host '{sqlalchemy.make_url(url).host}'")

    monkeypatch.setattr(opening, "RDBStorage", refuse)
    monkeypatch.setattr(opening, "_CONNECTION_ATTEMPTS", 1)
    url = "postgresql://me:s3c@ret7/a?b=c@host/db"
    with pytest.raises(StorageError, match="unknown host") as caught, open_storage(url):
        pass
    assert "ret7" not in str(caught.value)
