"""`make demo`: scratch services, a few changes, and the records that they become."""

from rig import Postgres, Sidecar
from rig.shared import kafka_and_registry

SETUP = """\
CREATE TABLE orders (id bigint PRIMARY KEY, customer text NOT NULL, total numeric(10,2) NOT NULL, note text);
INSERT INTO orders VALUES (1, 'Acme', 19.99, NULL);"""

CHANGES = """\
INSERT INTO orders VALUES (2, 'Globex', 250.00, 'leave at the door');
UPDATE orders SET total = 24.99 WHERE id = 1;
ALTER TABLE orders ADD COLUMN shipped date;
UPDATE orders SET shipped = '2027-01-15' WHERE id = 2;
DELETE FROM orders WHERE id = 1;"""


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(sidecar: Sidecar, *command: str) -> None:
    print(f"$ cdcproto {' '.join(command)}", flush=True)
    run = sidecar.command(*command)
    print(run.stderr + run.stdout, end="", flush=True)


def main() -> None:
    heading("Starting PostgreSQL, Kafka and a schema registry in scratch folders")
    with Postgres({"max_slot_wal_keep_size": "1GB"}) as postgres, kafka_and_registry() as (kafka, registry):
        database = postgres.create_database("shop")
        with Sidecar({"name": "shop", "source": {"url": database.url}}, kafka, registry) as sidecar:
            for title, statements in ("A table with one row, and its snapshot", SETUP), ("Some changes", CHANGES):
                heading(title)
                for statement in statements.splitlines():
                    print(f"shop=# {statement}")
                    database.sql(statement)
                show(sidecar, "run", "--until-caught-up")
            heading("The table's schema")
            show(sidecar, "schema", "public.orders")
            heading("The records in Kafka, decoded from Protobuf")
            show(sidecar, "tail", sidecar.topic("orders"))
            heading("The topic against the table")
            show(sidecar, "verify")
    heading("The services are stopped and their folders removed")


if __name__ == "__main__":
    main()
