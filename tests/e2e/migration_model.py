"""A model of one sequence's tables and types, from which valid SQL is built without a database.

A script has one statement on each line. SYNC lines divide it into phases, of which the first is the set-up. Each
schema name and each masked value contains SEQUENCE_TOKEN, which the runner replaces with a token unique in its batch.
"""

import itertools
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

SYNC = "-- sync"
SEQUENCE_TOKEN = "seq0"
MASKED_COLUMN = "secret"
MASKED_PREFIX = "MASKED_"
PUBLICATION = "migrations"
PARTITION_SIZE = 1000
MAX_SYNC_COUNT = 2

ENUM_TYPE = f"out_{SEQUENCE_TOKEN}.status"
DOMAIN_TYPE = f"out_{SEQUENCE_TOKEN}.status_domain"
COMPOSITE_TYPE = f"out_{SEQUENCE_TOKEN}.pair"
LARGE_TEXT_TYPES = ("text", "varchar(5000)", "varchar(6000)")

type Boundary = Literal["none", "commit", "sync"]


@dataclass(frozen=True, order=True)
class Environment:
    """What the sequences of one pipeline share."""

    plugin: str  # cdcproto or pgoutput
    mode: str  # the pipeline's state during a phase: running, behind or stopped
    # none; listed (by table or by schema); all_tables; or altered (listed, with steps that affect every member)
    publication: str

    def __str__(self) -> str:
        return f"plugin={self.plugin} mode={self.mode} publication={self.publication}"


@dataclass(frozen=True)
class Setup:
    """The table before the first step. The defaults are the simplest case, toward which failures shrink."""

    is_partitioned: bool = False
    replica_identity: str = "DEFAULT"
    has_large_column: bool = False
    has_user_types: bool = False
    is_published_by_schema: bool = False


@dataclass(eq=False)
class Column:
    name: str
    type: str
    # Each column with the role "id" holds the row's id, and its name starts with "id": the oracle relies on both.
    role: Literal["id", "region", "masked", "data"] = "data"
    is_not_null: bool = False
    default: str | None = None

    def format_definition(self) -> str:
        default = f" DEFAULT {self.default}" if self.default else ""
        return f"{self.name} {self.type}{' NOT NULL' if self.is_not_null else ''}{default}"


@dataclass(eq=False)
class Schema:
    name: str


@dataclass(eq=False)
class Relation:
    schema: Schema
    name: str

    def __str__(self) -> str:
        return f"{self.schema.name}.{self.name}"


@dataclass(eq=False)
class Table(Relation):
    columns: list[Column]
    key: list[Column]
    replica_identity: str = "DEFAULT"  # DEFAULT, FULL, INDEX or NOTHING
    key_constraint: str | None = None
    is_listed: bool = False  # named in the publication
    row_ids: set[int] = field(default_factory=set)
    deleted_ids: set[int] = field(default_factory=set)
    # By index: partition i holds the ids from i * PARTITION_SIZE. Empty unless the table is partitioned.
    partitions: dict[int, Relation] = field(default_factory=dict)

    def format_key(self) -> str:
        return ", ".join(column.name for column in self.key)

    def get_columns(self, *roles: str) -> list[Column]:
        return [column for column in self.columns if column.role in roles]


@dataclass(eq=False)
class Continuation:
    """The statements that undo a step, or its next stage. The required ones run before the script ends."""

    action: Callable[[], object]
    is_possible: Callable[[], bool]
    is_required: bool


class ScriptBuilder:
    """Accumulates a script, and tracks the state of the database after it."""

    def __init__(self, environment: Environment, setup: Setup) -> None:
        self.environment = environment
        self.rng = random.Random(0)
        self.lines: list[str] = []
        self.statement_count = 0
        self.continuations: list[Continuation] = []
        self.history: set[str] = set()  # facts about earlier steps that make some later ones a table error
        self.last_column: Column | None = None  # preferred by later steps, so that steps interact
        self.enum_labels = ["new", "paid"]
        self.attributes = ["x", "y"]
        self.captured_schema = Schema(f"in_{SEQUENCE_TOKEN}")
        self.uncaptured_schema = Schema(f"out_{SEQUENCE_TOKEN}")
        has_members = environment.publication in ("listed", "altered")
        self.is_published_by_schema = has_members and setup.is_published_by_schema
        self.is_published_by_table = has_members and not setup.is_published_by_schema
        self._transaction: list[str] = []
        self._numbers = itertools.count(1)
        self.table = self._create_initial_table(setup)
        self.end_statement("sync")

    def _create_initial_table(self, setup: Setup) -> Table:
        self.emit(f"CREATE SCHEMA {self.captured_schema.name}", f"CREATE SCHEMA {self.uncaptured_schema.name}")
        if self.is_published_by_schema:
            self.emit(f"ALTER PUBLICATION {PUBLICATION} ADD TABLES IN SCHEMA {self.captured_schema.name}")
        # With only these columns the table has no TOAST table.
        columns = [
            Column("id", "integer", "id", is_not_null=True),
            Column("amount", "integer"),
            Column("quantity", "integer", is_not_null=True),
            Column(MASKED_COLUMN, "varchar(40)", "masked"),
            Column("note", "varchar(40)"),
            Column("region", "varchar(20)", "region", is_not_null=True),
        ]
        if setup.has_large_column:
            columns.append(Column("body", "text"))
        self.has_user_types = setup.has_user_types
        if setup.has_user_types:
            self.emit(
                f"CREATE TYPE {ENUM_TYPE} AS ENUM ('new', 'paid')",
                f"CREATE DOMAIN {DOMAIN_TYPE} AS {ENUM_TYPE}",
                f"CREATE TYPE {COMPOSITE_TYPE} AS (x integer, y integer)",
            )
            columns += [Column("status", ENUM_TYPE), Column("pair", COMPOSITE_TYPE)]
        replica_identity = setup.replica_identity
        if setup.is_partitioned and replica_identity == "INDEX":
            replica_identity = "DEFAULT"
        table = Table(self.captured_schema, "t", columns, columns[:1], replica_identity)
        self.create_table(table, [0, 1] if setup.is_partitioned else [])
        self.publish_table(table)
        self.insert_rows(table, [self.allocate_id([index % 2 if table.partitions else 0]) for index in range(4)])
        return table

    def emit(self, *statements: str) -> None:
        self._transaction += [f"{statement};" for statement in statements]
        self.statement_count += len(statements)

    def alter_table(self, action: str) -> None:
        self.emit(f"ALTER TABLE {self.table} {action}")

    def end_statement(self, boundary: Boundary) -> None:
        """Continues the transaction, commits it, or commits it and lets the pipeline catch up."""
        if boundary == "none":
            return
        self.lines += ["BEGIN;", *self._transaction, "COMMIT;"] if len(self._transaction) > 1 else self._transaction
        self._transaction = []
        if boundary == "sync" and self.lines[-1] != SYNC and self.lines.count(SYNC) <= MAX_SYNC_COUNT:
            self.lines.append(SYNC)

    def defer(
        self, action: Callable[[], object], is_possible: Callable[[], bool] = lambda: True, is_required: bool = False
    ) -> None:
        table = self.table
        self.continuations.append(Continuation(action, lambda: self.table is table and is_possible(), is_required))

    def has_required_continuation(self) -> bool:
        return any(continuation.is_required for continuation in self.continuations)

    def finish_script(self) -> list[str]:
        while required := [continuation for continuation in self.continuations if continuation.is_required]:
            self.continuations.remove(required[-1])
            required[-1].action()
        self.end_statement("commit")
        return self.lines[:-1] if self.lines[-1] == SYNC and self.lines.count(SYNC) > 1 else self.lines

    def allocate_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers)}"

    def allocate_id(self, partition_indexes: Iterable[int]) -> int:
        return self.rng.choice(list(partition_indexes) or [0]) * PARTITION_SIZE + next(self._numbers)

    def choose_column(self, columns: list[Column]) -> Column:
        if self.last_column not in columns or self.rng.random() < 0.3:
            self.last_column = self.rng.choice(columns)
        assert self.last_column
        return self.last_column

    def generate_value(self, column: Column) -> str:
        """An SQL expression that is not NULL and, except for an enum, differs from every earlier one."""
        number = next(self._numbers)
        if column.role == "masked":
            return f"'{MASKED_PREFIX}{SEQUENCE_TOKEN}_{number}'"
        if column.type in LARGE_TEXT_TYPES and column.role == "data":
            return f"make_large_text({number})"
        if column.type in (ENUM_TYPE, DOMAIN_TYPE):
            return f"'{self.rng.choice(self.enum_labels)}'"
        if column.type == f"{ENUM_TYPE}[]":
            return f"'{{{','.join(self.enum_labels)}}}'"
        if column.type == COMPOSITE_TYPE:
            return f"'({','.join(str(number) for _ in self.attributes)})'"
        if column.type.startswith("numeric"):
            return f"{number}.25"
        return str(number) if column.type in ("integer", "bigint") else f"'v{number}'"

    def insert_rows(self, table: Table, row_ids: list[int]) -> None:
        columns = [column for column in table.columns if not column.default or self.rng.random() < 0.5]
        rows = [
            ", ".join(str(row_id) if column.role == "id" else self.generate_value(column) for column in columns)
            for row_id in row_ids
        ]
        names = ", ".join(column.name for column in columns)
        self.emit(f"INSERT INTO {table} ({names}) VALUES ({'), ('.join(rows)})")
        table.row_ids.update(row_ids)

    def create_table(self, table: Table, partition_indexes: list[int]) -> None:
        table.key_constraint = self.allocate_name("key")
        definitions = ", ".join(column.format_definition() for column in table.columns)
        key = f"CONSTRAINT {table.key_constraint} PRIMARY KEY ({table.format_key()})"
        partitioning = f" PARTITION BY RANGE ({table.key[0].name})" if partition_indexes else ""
        self.emit(f"CREATE TABLE {table} ({definitions}, {key}){partitioning}")
        for index in partition_indexes:
            self.create_partition(table, index)
        if table.replica_identity != "DEFAULT":
            self.apply_replica_identity(table, [table])

    def create_partition(self, table: Table, index: int) -> None:
        partition = table.partitions[index] = Relation(table.schema, self.allocate_name("part"))
        self.emit(f"CREATE TABLE {partition} PARTITION OF {table} {format_bounds(index)}")
        if table.replica_identity != "DEFAULT":
            self.apply_replica_identity(table, [partition])

    def apply_replica_identity(self, table: Table, relations: Iterable[Relation]) -> None:
        for relation in relations:
            identity = table.replica_identity
            if identity == "INDEX":
                index_name = self.allocate_name("index")
                self.emit(f"CREATE UNIQUE INDEX {index_name} ON {relation} ({table.format_key()})")
                identity = f"USING INDEX {index_name}"
            self.emit(f"ALTER TABLE {relation} REPLICA IDENTITY {identity}")

    def publish_table(self, table: Table) -> None:
        if self.is_published_by_table:
            self.emit(f"ALTER PUBLICATION {PUBLICATION} ADD TABLE {table}")
            table.is_listed = True

    def can_modify_rows(self, table: Table) -> bool:
        """PostgreSQL rejects UPDATE and DELETE on a published table that has no replica identity."""
        if self.environment.publication == "none" or table.replica_identity in ("FULL", "INDEX"):
            return True
        return table.replica_identity == "DEFAULT" and table.key_constraint is not None


def format_bounds(partition_index: int) -> str:
    return f"FOR VALUES FROM ({partition_index * PARTITION_SIZE}) TO ({(partition_index + 1) * PARTITION_SIZE})"
