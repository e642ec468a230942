"""What is written to the database before a subject reads it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rig import Database

ORDERS_SQL = Path(__file__).with_name("orders.sql").read_text()


@dataclass(frozen=True)
class Table:
    name: str
    lookup: str = "id"  # the column by which a record's row is found again
    keyed: bool = True


def create_orders(database: Database) -> None:
    database.sql(ORDERS_SQL)


@dataclass(frozen=True)
class Workload:
    """`create` and `fill(database, units)` run before the slot is made, and `write(database, low, high)` after it."""

    name: str
    units: int
    write: Callable[[Database, int, int], object]
    create: Callable[[Database], object] = create_orders
    tables: list[Table] = field(default_factory=lambda: [Table("orders")])
    fill: Callable[[Database, int], object] | None = None
    records_per_unit: int = 1
    repeats_keys: bool = False
    snapshot: bool = False  # read from the table instead of the slot

    def scaled(self, factor: float) -> Workload:
        """The units stay a multiple of 20, so that a tenth of them splits between two clients."""
        return replace(self, units=max(1, round(self.units * factor / 20)) * 20)


def insert_orders(batch: int) -> Callable[[Database, int, int], object]:
    return lambda database, low, high: database.sql(f"CALL insert_orders({low}, {high}, {batch})")


def create_pgbench(database: Database) -> None:
    database.pgbench("--initialize", "--init-steps=dtGvp", "--scale=5")


def run_pgbench(database: Database, low: int, high: int) -> None:
    each = (high - low + 1) // 2
    database.pgbench(
        "--no-vacuum", "--protocol=prepared", "--client=2", f"--transactions={each}", f"--random-seed={low}"
    )


BULK = Workload("bulk", 1_000_000, insert_orders(1000))
SINGLE = Workload("single", 300_000, insert_orders(1))
TPCB = Workload(
    "tpcb",
    60_000,
    run_pgbench,
    create_pgbench,
    [
        Table("pgbench_accounts", "aid"),
        Table("pgbench_tellers", "tid"),
        Table("pgbench_branches", "bid"),
        Table("pgbench_history", "aid", keyed=False),
    ],
    records_per_unit=4,
    repeats_keys=True,
)
SNAPSHOT = Workload("snapshot", 2_000_000, insert_orders(100_000), snapshot=True)
STREAMS = [BULK, SINGLE, TPCB]
