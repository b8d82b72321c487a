"""The study's own store: mlflow.db and mlruns/, where a bare `mlflow ui` looks."""

import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from urllib.parse import quote
from weakref import WeakSet

from sqlalchemy import Connection, Engine, event

DATABASE = "mlflow.db"
_engines: WeakSet[Engine] = WeakSet()


def open_database(root: Path, create: Callable[[str], object]) -> str:
    """Its URI. The caller holds the lock, and `create` has MLflow make the tables at a URI.

    MLflow cannot finish tables that it was interrupted in making, so they are made aside.
    """
    if not event.contains(Engine, "connect", _skip_disk_waits):
        event.listen(Engine, "connect", _skip_disk_waits)
    database = root / DATABASE
    if not _is_made(database):
        for leftover in root.glob("mlflow.db.partial-*"):
            leftover.unlink()
        # MLflow remembers which URIs it has made, so each attempt needs a name of its own.
        scratch = root / f"mlflow.db.partial-{secrets.token_hex(4)}"
        create(_uri(scratch))
        close_connections()
        for journal in ("journal", "wal", "shm"):
            (root / f"{DATABASE}-{journal}").unlink(missing_ok=True)
        scratch.replace(database)
    _follow_move(database, root / "mlruns")
    return _uri(database)


def close_connections() -> None:
    """An SQLite connection must outlive neither a rename nor a fork. New ones open on demand."""
    for engine in _engines:
        engine.dispose()


@contextmanager
def shared_by_writers(database: Path | None) -> Iterator[None]:
    """With a write-ahead log, one process's commit does not stall the reads of the others.

    It is turned off afterwards, so that the store is one file again.
    """

    def set_journal(mode: str) -> None:
        close_connections()
        if database:
            # Refused while another program has the store open, which costs only time.
            with closing(sqlite3.connect(database, 0.1)) as own, suppress(sqlite3.OperationalError):
                own.execute(f"PRAGMA journal_mode = {mode}")

    set_journal("WAL")
    try:
        yield
    finally:
        set_journal("DELETE")


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def _is_made(database: Path) -> bool:
    """MLflow's last step is to add its default experiment. Until then the store holds nothing."""
    if not database.exists():
        return False
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        return "experiments" in tables and bool(
            connection.execute("SELECT 1 FROM experiments").fetchone()
        )


@event.listens_for(Engine, "engine_connect")
def _note_engine(connection: Connection) -> None:
    _engines.add(connection.engine)


def _skip_disk_waits(connection: object, _: object) -> None:
    """MLflow commits several times a run. A view that can be rebuilt need not wait for the disk."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


def _follow_move(database: Path, artifacts: Path) -> None:
    """MLflow stores artifact locations as absolute, and has no call to change them."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        ours = "SELECT artifact_location FROM experiments WHERE name LIKE 'opjoule %'"
        for (old,) in connection.execute(ours).fetchall():
            new = (artifacts / PurePosixPath(old).name).as_uri()
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                if old != new:
                    change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    connection.execute(change, (old, new))
