"""What other formats, rewritten rows and pgoutput cost, against the default."""

from ..cdcproto import DEFAULT, Cdcproto
from ..session import Session, Suite
from ..subjects import compare_drains
from ..workloads import BULK

REDACTED = Cdcproto(name="redacted", config={"defaults": {"mask": {"redact": ["note"]}}})
HASHED = Cdcproto(
    name="hashed", config={"defaults": {"mask": {"hash": ["note"], "key": "the benchmark's masking key"}}}
)
SUBJECTS = [
    DEFAULT,
    REDACTED,
    HASHED,
    Cdcproto(name="avro", config={"defaults": {"format": "avro"}}),
    Cdcproto(name="json", config={"defaults": {"format": "json"}}),
    Cdcproto(name="csv", config={"defaults": {"format": "csv", "layout": "flat"}}),
    Cdcproto(name="via-pgoutput", config={"source": {"plugin": "pgoutput", "publication": "everything"}}),
]


def run(session: Session) -> None:
    compare_drains(session, BULK, SUBJECTS)


SUITE = Suite("Formats, masking and pgoutput", run, baseline=DEFAULT.name)
