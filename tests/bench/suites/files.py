"""A file of fixed-length EBCDIC records into Kafka as Protobuf, from launch to exit."""

import functools
import struct
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

from rig import Decoder, Sidecar

from ..checks import read_back, require
from ..commands import timed
from ..session import Metrics, Session, Suite
from ..subjects import MEGABYTE

RECORDS = 2_500_000
COPYBOOK = """\
       01  TRAN.
           05  ID            PIC 9(9) COMP.
           05  ACCOUNT       PIC 9(12).
           05  CURRENCY-CODE PIC X(3).
           05  AMOUNT        PIC S9(11)V99 COMP-3.
           05  BALANCE       PIC S9(13)V99 COMP-3.
           05  POSTED        PIC X(10).
           05  MERCHANT.
               10  NAME      PIC X(40).
               10  CITY      PIC X(20).
               10  CATEGORY  PIC 9(4) COMP.
           05  FEE           PIC S9(5)V99 COMP-3 OCCURS 3.
           05  MEMO          PIC X(60).
           05  FILLER        PIC X(22).
"""


def text(value: str, width: int) -> bytes:
    return value.ljust(width).encode("cp037")


def record(n: int) -> bytes:
    return b"".join(
        [
            struct.pack(">I", n),
            text(f"{n * 7919:012}EUR", 15),
            bytes.fromhex(f"{n * 31:013}C{n * 977:015}D"),
            text(f"2024-02-29Merchant number {n}", 50),
            text("Amsterdam", 20),
            struct.pack(">H", n % 10000),
            bytes.fromhex("0000125C") * 3,
            text(f"Payment for order {n} of the week", 82),
        ]
    )


def row(n: int) -> dict[str, Any]:
    return {
        "id": n,
        "account": str(n * 7919),
        "currency_code": "EUR",
        "amount": f"{Decimal(n * 31).scaleb(-2):f}",
        "balance": f"{Decimal(-n * 977).scaleb(-2):f}",
        "posted": "2024-02-29",
        "merchant": {"name": f"Merchant number {n}", "city": "Amsterdam", "category": n % 10000},
        "fee": ["1.25"] * 3,
        "memo": f"Payment for order {n} of the week",
    }


def publish(session: Session, data: Path, count: int, defaults: dict[str, Any]) -> Metrics:
    source = {"url": f"file:{data}", "copybook": str(data.with_suffix(".cpy")), "settle_ms": 20}
    with Sidecar({"source": source, "defaults": defaults}, session.kafka, session.registry) as sidecar:
        topic = f"{sidecar.name}.tran"
        try:
            metrics = timed(sidecar, "run", "--until-caught-up", rows=count)[1]
            found = read_back(session.kafka, [topic], count)
        finally:
            session.kafka.delete_topics(*session.kafka.topics(f"{sidecar.name}."))
    require("records", found.records, count)
    require("any samples", bool(found.samples[topic]), True)
    decoder = Decoder(session.registry)
    for value in found.samples[topic]:
        after = decoder.decode(value)["after"]
        require("a sampled record", after, row(after["id"]))
    return metrics | {"megabytes_per_second": data.stat().st_size / MEGABYTE / metrics["seconds"]}


def run(session: Session) -> None:
    count = max(1, round(RECORDS * session.options.scale))
    with tempfile.TemporaryDirectory(prefix="cdcproto-bench-") as folder:
        data = Path(folder) / "tran.bin"
        data.with_suffix(".cpy").write_text(COPYBOOK)
        with data.open("wb") as file:
            file.writelines(map(record, range(count)))
        measure = functools.partial(publish, session, data, count)
        session.compare("fixed-200", {"cdcproto": lambda: measure({}), "keyed": lambda: measure({"key": ["id"]})})


SUITE = Suite("Mainframe record files", run, compared="megabytes_per_second")
