"""The wide suite's workloads: tables and traffic unlike those that the product was tuned on."""

from dataclasses import replace

from rig import Database

from .workloads import Table, Workload, create_orders, insert_orders

NARROW = Workload("narrow", 50_000, insert_orders(1000))
HUGE_TRANSACTION = Workload("huge-transaction", 100_000, insert_orders(1 << 30))


def of_columns(name: str, units: int, columns: list[tuple[str, str]], batch: int = 1000) -> Workload:
    """A table with a column for each type and expression of n."""
    definitions = ", ".join(f"c{index} {kind}" for index, (kind, _) in enumerate(columns))
    values = ", ".join(expression for _, expression in columns)

    def write(database: Database, low: int, high: int) -> None:
        for start in range(low, high + 1, batch):
            series = f"generate_series({start}::bigint, {min(start + batch - 1, high)}) n"
            database.sql(f"INSERT INTO shaped SELECT n, {values} FROM {series}")

    create = f"CREATE TABLE shaped (id bigint PRIMARY KEY, {definitions})"
    return Workload(name, units, write, lambda database: database.sql(create), [Table("shaped")])


MIXED = [
    ("integer", "n % 1000"),
    ("bigint NOT NULL", "n * 31"),
    ("text", "CASE WHEN n % 4 > 0 THEN 'word ' || n END"),
    ("timestamptz", "to_timestamp(1750000000 + n)"),
    ("double precision", "n / 8.0::float8"),
]
COLUMNS = of_columns("200-columns", 4000, (MIXED * 40)[:199], batch=100)
LARGE_VALUES = of_columns(
    "100-kb-values", 200, [("text", "(SELECT string_agg(md5(n || '-' || k), '') FROM generate_series(1, 3200) k)")], 10
)
NUMERICS = of_columns(
    "numerics",
    30_000,
    [("numeric", "n / 7.0"), ("numeric(38, 10)", "n * 98765.4321"), ("numeric(9, 2)", "n % 977")] * 4,
)
DOCUMENTS = of_columns(
    "jsonb-and-arrays",
    20_000,
    [
        ("jsonb", "jsonb_build_object('n', n, 'name', md5(n::text), 'tags', ARRAY['a', 'b'], 'at', ARRAY[n, 1.5])"),
        ("bigint[]", "ARRAY[n, n * 2, n * 3, n * 5, n * 7, n * 11, n * 13, n * 17]"),
        ("text[]", "ARRAY['red', 'green', 'shade ' || n]"),
    ],
)


def create_indexed(database: Database) -> None:
    create_orders(database)
    for column in "customer_id", "token", "amount", "created_at":
        database.sql(f"CREATE INDEX ON orders ({column})")


INDEXES = replace(NARROW, name="five-indexes", units=30_000, create=create_indexed)


def fill_with_full_identity(database: Database, rows: int) -> None:
    database.sql("ALTER TABLE orders REPLICA IDENTITY FULL")
    insert_orders(100_000)(database, 1, rows)


def update_orders(database: Database, low: int, high: int) -> None:
    for start in range(low, high + 1, 1000):
        database.sql(f"UPDATE orders SET amount = amount + 1 WHERE id BETWEEN {start} AND {min(start + 999, high)}")


FULL_IDENTITY = Workload("full-identity-updates", 20_000, update_orders, fill=fill_with_full_identity)


def fill_with_stored_notes(database: Database, rows: int) -> None:
    """Notes of 4 KB, kept out of line and uncompressed. An update leaves them out of the WAL."""
    database.sql("ALTER TABLE orders ALTER note SET STORAGE EXTERNAL")
    insert_orders(100_000)(database, 1, rows)
    database.sql("UPDATE orders SET note = (SELECT string_agg(md5(id || '-' || k), '') FROM generate_series(1, 128) k)")


UNCHANGED_TOAST = Workload("unchanged-toast", 3000, update_orders, fill=fill_with_stored_notes)


def write_after_schema_change(database: Database, low: int, high: int) -> None:
    """The topic's schema then differs from the plugin's form of the row, so the sidecar rewrites each."""
    NARROW.write(database, low, low)
    database.sql("ALTER TABLE orders ALTER status DROP NOT NULL")
    NARROW.write(database, low + 1, high)


SCHEMA_CHANGE = replace(NARROW, name="schema-change", write=write_after_schema_change)


def create_with_noise(database: Database) -> None:
    create_orders(database)
    database.sql("CREATE TABLE noise (id bigint, words text)")


def write_mostly_noise(database: Database, low: int, high: int) -> None:
    for start in range(low, high + 1, 10):
        end = min(start + 9, high)
        database.sql("INSERT INTO noise SELECT n, 'noise' FROM generate_series(1, %s::int) n", [99 * (end - start + 1)])
        NARROW.write(database, start, end)


FILTERED = Workload("mostly-filtered", 1000, write_mostly_noise, create_with_noise)


def many_tables(count: int, units: int) -> Workload:
    names = ["orders", *(f"orders{index}" for index in range(1, count))]

    def create(database: Database) -> None:
        create_orders(database)
        for name in names[1:]:
            database.sql(f"CREATE TABLE {name} (LIKE orders INCLUDING ALL)")

    def write(database: Database, low: int, high: int) -> None:
        for turn, start in enumerate(range(low, high + 1, 50)):
            rows = f"generate_series({start}, {min(start + 49, high)}) n, order_row(n) o"
            database.sql(f"INSERT INTO {names[turn % count]} SELECT o.* FROM {rows}")

    return Workload(f"{count}-tables", units, write, create, [Table(name) for name in names])
