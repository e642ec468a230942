"""The tables of the chaos test, and seeded writers. Triggers stamp each version of a row and audit each change."""

import contextlib
import random
import threading
from collections.abc import Callable
from typing import Any

import psycopg

from rig import Database

KEYED = ["steady", "altered", "emptied", "parted"]
KEYLESS = ["journal", "scratch"]
# TRUNCATE removes their rows with no audit.
TRUNCATED = ["emptied", "parted", "scratch"]
KEY_SPACE = 4000

_SCHEMA = """
CREATE SCHEMA audit;
CREATE SEQUENCE audit.stamps;
CREATE TABLE audit.changes (place bigserial PRIMARY KEY, relation text, id int, stamp bigint, keeps_large_body boolean);
CREATE FUNCTION audit.stamp() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN new.stamp = nextval('audit.stamps'); RETURN new; END $$;
CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN
    IF old.id IS DISTINCT FROM new.id AND tg_op <> 'INSERT' THEN
      INSERT INTO audit.changes (relation, id) VALUES (tg_argv[0], old.id);
    END IF;
    IF tg_op <> 'DELETE' THEN
      INSERT INTO audit.changes (relation, id, stamp, keeps_large_body)
        VALUES (tg_argv[0], new.id, new.stamp, old.body = new.body AND length(new.body) > 1000);
    END IF;
    RETURN NULL;
  END $$;
"""

Session = psycopg.Connection[Any]


def create_tables(db: Database) -> None:
    db.sql(_SCHEMA)
    for table in KEYED + KEYLESS:
        key = "PRIMARY KEY" if table in KEYED else "NOT NULL"
        parts = "PARTITION BY HASH (id)" if table == "parted" else ""
        db.sql(f"CREATE TABLE {table} (id int {key}, stamp bigint NOT NULL, note text, body text) {parts}")
        db.sql(f"ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL")
        for part in range(3 if parts else 0):
            db.sql(f"CREATE TABLE parted_{part} PARTITION OF parted FOR VALUES WITH (MODULUS 3, REMAINDER {part})")
        if table in KEYLESS:
            db.sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL; CREATE INDEX ON {table} (id)")
        db.sql(f"""
            CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION audit.stamp();
            INSERT INTO {table} SELECT g, 0, md5(g::text), repeat(md5(g::text), 8 + 200 * (g % 50 = 1)::int)
              FROM generate_series(1, {KEY_SPACE}, 2) g;
            CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON {table}
              FOR EACH ROW EXECUTE FUNCTION audit.note('{table}')""")


class Writer(threading.Thread):
    """Commits random transactions until it is stopped, through the server's crashes."""

    def __init__(self, db: Database, seed: str, durable: bool = True) -> None:
        super().__init__(daemon=True)
        self.db = db
        self.random = random.Random(seed)
        self.durable = durable
        self.pause = 0.1
        self.stopping = threading.Event()
        self.failure: BaseException | None = None

    def run(self) -> None:
        try:
            while not self.stopping.wait(0.1):
                with contextlib.suppress(psycopg.OperationalError), self.db.connect() as session:
                    session.execute(f"SET deadlock_timeout = 50; SET synchronous_commit = {self.durable}")
                    while not self.stopping.wait(self.pause * self.random.uniform(0, 2)):
                        with contextlib.suppress(psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected):
                            self.transact(session)
        except BaseException as failure:
            self.failure = failure

    def stop(self) -> None:
        self.stopping.set()
        self.join()
        if self.failure:
            raise self.failure

    def transact(self, session: Session) -> None:
        with session.transaction(force_rollback=self.random.random() < 0.05):
            for _ in range(self.random.randint(1, 4)):
                if self.random.random() < 0.2:
                    with session.transaction(force_rollback=self.random.random() < 0.5):
                        self.change(session)
                else:
                    self.change(session)

    def change(self, session: Session) -> None:
        table = self.random.choice(KEYED + KEYLESS)
        key, other = self.random.randrange(KEY_SPACE), self.random.randrange(KEY_SPACE)
        note = self.random.choice([None, "", f"é{self.random.random()}"])
        large = f"repeat(md5('{other}'), {self.random.choice([100, 300, 3000])})"
        insert = f"INSERT INTO {table} (id, note, body) SELECT"
        statements = {
            f"{insert} g, %(note)s, 'new' FROM generate_series({key}, {key} + 5) g ON CONFLICT DO NOTHING": 5,
            f"{insert} {key - key % 50 + 1}, %(note)s, {large} ON CONFLICT DO NOTHING": 1,
            f"UPDATE {table} SET note = %(note)s WHERE id BETWEEN {key} AND {key} + 3": 5,
            f"UPDATE {table} SET note = %(note)s WHERE id = {key - key % 50 + 1}": 3,
            f"UPDATE {table} SET body = {large} WHERE id = {key - key % 50 + 1}": 1,
            f"UPDATE {table} SET id = {other} WHERE id = {self.random.choice([key, key - key % 50 + 1])}": 3,
            f"DELETE FROM {table} WHERE id BETWEEN {key} AND {key} + 3": 4,
        }
        if self.random.random() < 0.02:
            first = self.random.randrange(KEY_SPACE, 1 << 30)
            with session.cursor().copy(f"COPY {table} (id, note) FROM STDIN") as copy:
                for copied in range(first, first + 30):
                    copy.write_row((copied, note))
        else:
            session.execute(self.random.choices(list(statements), list(statements.values()))[0], {"note": note})


class Migrator(Writer):
    """Changes the tables themselves, with row changes in the same transaction."""

    def __init__(self, db: Database, seed: str) -> None:
        super().__init__(db, seed)
        self.pause = 2.5

    def transact(self, session: Session) -> None:
        table, column = self.random.choice(["altered", "altered", "scratch"]), f"extra_{self.random.randrange(4)}"
        statement = self.random.choice(
            [
                f"ALTER TABLE {table} ADD IF NOT EXISTS {column} int",
                f"ALTER TABLE {table} ADD IF NOT EXISTS {column} int DEFAULT {self.random.randrange(100)}",
                f"ALTER TABLE {table} DROP IF EXISTS {column}",
                f"ALTER TABLE {table} ALTER note TYPE text USING left(note, 8) || '+'",
                f"TRUNCATE {self.random.choice(TRUNCATED)}",
                f"TRUNCATE {self.random.choice(['emptied', 'parted_0', 'parted_1'])}",
                f"CLUSTER {(clustered := self.random.choice(KEYED[:3]))} USING {clustered}_pkey",
            ]
        )
        steps: list[Callable[[Session], object]] = [self.change, lambda s: s.execute(statement), self.change]
        with session.transaction():
            for step in steps:
                step(session)


def write_backlog(db: Database, chance: random.Random) -> None:
    """Many small commits and then a large one, in far more WAL than the plugin reads ahead at once."""
    first = chance.randrange(KEY_SPACE)
    with contextlib.suppress(psycopg.OperationalError), db.connect() as session:
        session.execute(f"""DO $$ BEGIN
            FOR i IN 1..300 LOOP
              UPDATE steady SET note = repeat('b', i) WHERE id = ({first} + i * 7) % {KEY_SPACE};
              PERFORM pg_logical_emit_message(false, 'filler', repeat('f', 8000));
              COMMIT;
            END LOOP;
            UPDATE steady SET note = 'bulk' WHERE id BETWEEN {first} AND {first} + 400;
            END $$""")
