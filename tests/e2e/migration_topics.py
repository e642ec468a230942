"""Reads the many small topics of a batch: one consumer for all of them, and one run of protoc for their schemas."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2

from rig import Kafka, RawRecord, Registry, wait_for
from rig.process import output_of

GOOGLE_TYPES_DIRECTORY = Path(date_pb2.__file__).parents[2]
FRAMING_SIZE = 6
TIMEOUT_SECONDS = 120


def read_topics(kafka: Kafka, prefix: str) -> dict[str, list[RawRecord]]:
    """The committed records of each topic whose name starts with `prefix`, in offset order within a partition."""
    metadata = kafka.admin.list_topics(timeout=TIMEOUT_SECONDS).topics
    records: dict[str, list[RawRecord]] = {topic: [] for topic in metadata if topic.startswith(prefix)}
    request = {
        TopicPartition(topic, partition): OffsetSpec.latest()
        for topic in records
        for partition in metadata[topic].partitions
    }
    futures = kafka.admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED)
    end_offsets = {
        (topic_partition.topic, topic_partition.partition): offset
        for topic_partition, future in futures.items()
        if (offset := future.result(TIMEOUT_SECONDS).offset)
    }
    settings = {
        "group.id": "readers",
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 20,
        "fetch.error.backoff.ms": 20,
    }
    consumer = Consumer(kafka.client_settings() | settings)

    def consume_available() -> bool:
        messages: list[Any] = consumer.consume(100_000, 0.05)
        for message in messages:
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            if not message.error():
                headers = dict(message.headers() or ())
                records[topic].append(RawRecord(partition, offset, message.key(), message.value(), headers))
            elif message.error().code() != KafkaError._PARTITION_EOF:
                raise KafkaException(message.error())
            elif offset >= end_offsets.get((topic, partition), 0):  # EOF comes earlier while a transaction is open
                end_offsets.pop((topic, partition), None)
        return not end_offsets

    try:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for topic, partition in end_offsets])
        wait_for(consume_available, f"the end of the topics {prefix}*", TIMEOUT_SECONDS)
    finally:
        consumer.close()
    return records


def compile_schemas(registry: Registry, schema_ids: Iterable[int]) -> dict[int, Any]:
    """The class of each schema's first message, by schema id."""
    # Versions of one subject share a package, which protoc rejects. Without it many schemas are also identical.
    bodies = {
        schema_id: re.sub(r"^package .*;$", "", registry.schema_by_id(schema_id), flags=re.MULTILINE)
        for schema_id in schema_ids
    }
    packages = {body: f"schema_{schema_id}" for schema_id, body in bodies.items()}
    if not packages:
        return {}
    with tempfile.TemporaryDirectory() as directory:
        for body, package in packages.items():
            Path(directory, f"{package}.proto").write_text(f"{body}\npackage {package};\n")
        output = Path(directory, "schemas.pb")
        includes = [f"-I{directory}", f"-I{GOOGLE_TYPES_DIRECTORY}", "--include_imports"]
        output_of(["protoc", *includes, f"-o{output}", *Path(directory).glob("*.proto")])
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    classes = {}
    for file in files:
        pool.Add(file)
        descriptor = pool.FindMessageTypeByName(f"{file.package}.{file.message_type[0].name}")
        classes[file.package] = message_factory.GetMessageClass(descriptor)
    return {schema_id: classes[packages[body]] for schema_id, body in bodies.items()}
