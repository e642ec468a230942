"""What every profile of `mode: changes` must do, given an empty table whose changes are kept:

(id INTEGER NOT NULL PRIMARY KEY, note VARCHAR(40), amount DECIMAL(9, 2))
"""

from decimal import Decimal
from typing import Any

from odbc.databases import OdbcDatabase
from odbc.topics import column, lower, records
from rig import Sidecar

COLUMNS = "(id INTEGER NOT NULL PRIMARY KEY, note VARCHAR(40), amount DECIMAL(9, 2))"


def conform(db: OdbcDatabase, sidecar: Sidecar, table: str, concurrent: bool = True, timeout: float = 60) -> None:
    """`table` is its name in SQL. The pipeline publishes it, alone, to the topic of public.t."""

    def settle(run: Any) -> None:
        run.wait_for(lambda: column(sidecar, "t") == db.column(table), "the topic to equal the table", timeout)

    db.sql(f"INSERT INTO {table} VALUES (1, 'before the start', 1.25)")
    run = sidecar.start()
    settle(run)
    db.sql(f"INSERT INTO {table} VALUES (2, 'it''s é', -0.50)")
    db.sql(f"UPDATE {table} SET note = NULL WHERE id = 2")
    undone = db.connect()
    undone.cursor().execute(f"INSERT INTO {table} VALUES (3, 'rolled back', 0)")
    undone.rollback()
    undone.close()
    db.sql(f"UPDATE {table} SET id = 4 WHERE id = 2")
    db.sql(f"DELETE FROM {table} WHERE id = 1")
    with db.transaction() as slow:
        slow.execute(f"INSERT INTO {table} VALUES (5, 'commits late', 0)")
        if concurrent:
            db.sql(f"INSERT INTO {table} VALUES (6, 'commits first', 0)")
    settle(run)

    run.kill()
    db.sql(*(f"INSERT INTO {table} VALUES ({n}, 'while stopped', {n})" for n in range(100, 130)))
    db.sql(f"UPDATE {table} SET note = 'all at once' WHERE id >= 100")
    sidecar.configure({"source": {"batch_rows": 3}})
    sidecar.catch_up()
    if column(sidecar, "t") != db.column(table):  # a server may capture in its own time
        run = sidecar.start()
        settle(run)
        assert run.terminate() == 0

    history: dict[int, list[Any]] = {}
    for record in records(sidecar, "t"):
        row = record.after and lower(record.after)
        history.setdefault(int(*record.key.values()), []).append(row and (record.op, row["note"]))
        assert not row or row["note"] != "it's é" or Decimal(row["amount"]) == Decimal("-0.5")
    assert history[1][-1] is None and 3 not in history
    assert history[2] == [("I", "it's é"), ("U", None), None]
    assert [note for _, note in history[4]] == [None]
    assert history[5] == [("I", "commits late")]
    assert all(history[n] == [("I", "while stopped"), ("U", "all at once")] for n in range(100, 130))
