"""Reading topics back with Confluent's client and protoc. Nothing here shares code with the product."""

import datetime
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message
from google.type import date_pb2

from .kafka import Kafka
from .process import output_of
from .registry import Registry
from .waiting import wait_for

_GOOGLE_TYPES = Path(date_pb2.__file__).parents[2]
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass
class RawRecord:
    partition: int
    offset: int
    raw_key: bytes | None
    raw_value: bytes | None
    headers: dict[str, bytes]


@dataclass
class Record(RawRecord):
    """`key` and `value` are dictionaries as `plain` gives them, or None. The properties suit the nested layout."""

    key: Any
    value: Any

    def _meta(self, name: str) -> str:
        return str(self.value["meta"][name]) if self.value else self.headers[f"cdc.{name}"].decode()

    @property
    def op(self) -> str:
        return self._meta("op")

    @property
    def position(self) -> str:
        return self._meta("position")

    @property
    def after(self) -> Any:
        return self.value and self.value["after"]

    @property
    def before(self) -> Any:
        return self.value and self.value["before"]


def _latest_offsets(kafka: Kafka, places: list[TopicPartition], committed: bool) -> list[int]:
    wanted = {place: OffsetSpec.latest() for place in places}
    isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED

    def ask() -> list[int] | None:
        answers = kafka.admin.list_offsets(wanted, isolation_level=isolation)
        try:
            return [answers[place].result().offset for place in places]
        except KafkaException:
            return None  # a partition has no leader yet

    return wait_for(ask, f"the end offsets of {places[0].topic}")


def end_offsets(kafka: Kafka, topic: str) -> dict[int, int]:
    """For each partition, the end of the log, open transactions included."""
    count = wait_for(lambda: kafka.partition_count(topic), f"topic {topic} to exist", timeout=5)
    places = [TopicPartition(topic, partition) for partition in range(count)]
    return dict(enumerate(_latest_offsets(kafka, places, committed=False)))


def total_offsets(kafka: Kafka, topics: list[str], committed: bool = False) -> int:
    """The sum of the end offsets of topics that have equally many partitions. Transaction markers count too."""
    partitions = range(kafka.partition_count(topics[0]))
    places = [TopicPartition(topic, partition) for topic in topics for partition in partitions]
    return sum(_latest_offsets(kafka, places, committed))


def committed_consumer(kafka: Kafka, topic: str, partitions: Iterable[int]) -> Consumer:
    """A read-committed consumer at the beginning of those partitions."""
    settings = {
        "group.id": "readers",
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 20,
        "fetch.error.backoff.ms": 20,
        "fetch.queue.backoff.ms": 10,
    }
    consumer = Consumer({**kafka.client_settings(), **settings})
    # Without the leaders at hand, librdkafka waits half a second before it asks for the first offsets again.
    consumer.list_topics(topic, timeout=60)
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
    return consumer


def iterate_raw(kafka: Kafka, topic: str, timeout: float = 90) -> Iterator[RawRecord]:
    """Every committed record up to the topic's present end, in order within each partition.

    A read-committed reader is told of the end early while a transaction is open, so this waits for those.
    One that a killed sidecar left stays open until the next run fences it.
    """
    unread = {partition: end for partition, end in end_offsets(kafka, topic).items() if end > 0}
    consumer = committed_consumer(kafka, topic, unread)
    try:
        deadline = time.monotonic() + timeout
        while unread:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{topic} was not read to the offsets {unread}: is a transaction open?")
            messages: list[Any] = consumer.consume(10000, 0.01)
            for message in messages:
                partition, offset, error = message.partition(), message.offset(), message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if offset >= unread.get(partition, 0):
                    unread.pop(partition, None)
                elif not error:
                    yield RawRecord(partition, offset, message.key(), message.value(), dict(message.headers() or ()))
            if messages:
                deadline = time.monotonic() + timeout
    finally:
        consumer.close()


def read_raw(kafka: Kafka, topic: str) -> list[RawRecord]:
    """The committed records, sorted by partition and offset."""
    return sorted(iterate_raw(kafka, topic), key=lambda record: (record.partition, record.offset))


def compile_schema(text: str) -> type[Message]:
    """The class of a schema's first message."""
    with tempfile.TemporaryDirectory() as folder:
        source, compiled = Path(folder, "schema.proto"), Path(folder, "schema.pb")
        source.write_text(text)
        output_of(["protoc", f"-I{folder}", f"-I{_GOOGLE_TYPES}", "--include_imports", f"-o{compiled}", source])
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    first = pool.FindFileByName(source.name).message_types_by_name[files[-1].message_type[0].name]
    return message_factory.GetMessageClass(first)


def plain(value: Any) -> Any:
    """A message as a dictionary: absent fields are None; wrappers, dates and timestamps are Python's values."""
    if not isinstance(value, Message):
        return value
    message: Any = value
    kind = message.DESCRIPTOR
    if kind.full_name == "google.protobuf.Timestamp":
        return _EPOCH + datetime.timedelta(seconds=message.seconds, microseconds=message.nanos // 1000)
    if kind.full_name == "google.type.Date":
        return datetime.date(message.year, message.month, message.day)
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    fields: dict[str, Any] = {}
    for field in kind.fields:
        if field.is_repeated:
            fields[field.name] = [plain(element) for element in getattr(message, field.name)]
        elif field.has_presence and not message.HasField(field.name):
            fields[field.name] = None
        else:
            fields[field.name] = plain(getattr(message, field.name))
    return fields


def schema_id(framed: bytes) -> int:
    return int.from_bytes(framed[1:5], "big")


class Decoder:
    """Decodes Protobuf in Confluent's framing by the schemas that the registry holds."""

    _CONTEXT = SerializationContext("", MessageField.VALUE)

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._deserializers: dict[int, Any] = {}

    def message(self, framed: bytes, reader_schema_id: int | None = None) -> Any:
        """`reader_schema_id` reads as a consumer built from another version would."""
        wanted = reader_schema_id or schema_id(framed)
        if wanted not in self._deserializers:
            message_class: Any = compile_schema(self.registry.schema_by_id(wanted))
            # With a registry client it would ask for compiled schemas, which Apicurio does not serve.
            self._deserializers[wanted] = ProtobufDeserializer(message_class, {"use.deprecated.format": False})
        return self._deserializers[wanted](framed, self._CONTEXT)

    def decode(self, framed: bytes | None) -> Any:
        return None if framed is None else plain(self.message(framed))

    def record(self, raw: RawRecord) -> Record:
        return Record(**vars(raw), key=self.decode(raw.raw_key), value=self.decode(raw.raw_value))

    def read(self, kafka: Kafka, topic: str) -> list[Record]:
        return [self.record(raw) for raw in read_raw(kafka, topic)]


def fold(records: Iterable[Record]) -> dict[tuple[Any, ...], Any]:
    """What compaction leaves of a keyed topic in the nested layout: each key's values, and its last row."""
    last = {(record.partition, record.raw_key): record for record in records}
    rows: dict[tuple[Any, ...], Any] = {}
    for record in last.values():
        if record.after is not None:
            key = tuple(record.key.values())
            assert key not in rows, f"the key {key} is in two partitions, or has two encodings"
            rows[key] = record.after
    return rows
