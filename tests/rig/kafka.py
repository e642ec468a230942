"""Kafka: a client for any cluster, and scratch clusters of KRaft nodes."""

import base64
import functools
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from .downloads import KAFKA_VERSION, kafka_classpath
from .process import HOST, Process, Scoped, Service, free_port, is_listening, output_of
from .waiting import wait_for

QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms256m", "-Xmx1g")
FAST_JVM = ("-XX:+UseParallelGC", "-XX:-UsePerfData", "-Xms1g", "-Xmx1g")
_TIMEOUT = 60


def java_command(
    *arguments: str | Path, jvm: Sequence[str] = QUICK_JVM, version: str = KAFKA_VERSION
) -> list[str | Path]:
    """The command that runs a class, or a Java source file, with Kafka's jars."""
    return ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *jvm, "-cp", kafka_classpath(version), *arguments]


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


class Kafka:
    """Administration of the cluster at `brokers`."""

    def __init__(self, brokers: str) -> None:
        self.brokers = brokers

    def client_settings(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.brokers, "log_level": 0, "reconnect.backoff.max.ms": 200}

    @functools.cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.client_settings())

    def topics(self, prefix: str = "") -> list[str]:
        return sorted(name for name in self.admin.list_topics(timeout=_TIMEOUT).topics if name.startswith(prefix))

    def partition_count(self, topic: str) -> int:
        """0 if there is no such topic."""
        return len(self.admin.list_topics(topic, timeout=_TIMEOUT).topics[topic].partitions)

    def topic_config(self, topic: str) -> dict[str, str]:
        (answer,) = self.admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        return {name: entry.value for name, entry in answer.result(_TIMEOUT).items()}

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        entries = [ConfigEntry(*item, incremental_operation=AlterConfigOpType.SET) for item in config.items()]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result(_TIMEOUT)
        wait_for(lambda: config.items() <= self.topic_config(topic).items(), "the topic's settings to change")

    def create_topic(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        self.create_topics({topic: config or {}}, partitions)

    def create_topics(self, configs: Mapping[str, Mapping[str, str]], partitions: int) -> None:
        topics = [NewTopic(topic, partitions, config=dict(config)) for topic, config in configs.items()]
        for answer in self.admin.create_topics(topics).values():
            answer.result(_TIMEOUT)
        wait_for(lambda: set(configs) <= set(self.topics()), "topics to be created")

    def delete_topics(self, *topics: str) -> None:
        if topics:
            for answer in self.admin.delete_topics(list(topics)).values():
                failure = answer.exception(_TIMEOUT)
                # A listing may still show a topic that was just deleted.
                if failure and failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise failure
            wait_for(lambda: not set(topics) & set(self.topics()), "topics to be deleted")

    def produce(self, topic: str, key: bytes | None, value: bytes | None, partition: int = -1) -> None:
        """Writes one record, by default to the partition that Java's client would pick."""
        errors: list[object] = []
        producer = Producer({**self.client_settings(), "partitioner": "murmur2_random", "linger.ms": 0})
        producer.produce(topic, value, key, partition, on_delivery=lambda error, _: errors.append(error))
        producer.flush(_TIMEOUT)
        assert errors == [None], errors


class Broker(Service):
    """One node, both broker and controller. Changes to `properties` take effect at its next start."""

    def __init__(
        self, cluster_id: str, port: int, properties: Mapping[str, object], jvm: Sequence[str], version: str
    ) -> None:
        super().__init__()
        self.cluster_id = cluster_id
        self.port = port
        self.properties = {**properties, "log.dirs": self.folder / "data"}
        self.jvm = jvm
        self.version = version
        self.format_arguments: list[str] = []

    def spawn(self) -> Process:
        file = write_properties(self.folder / "server.properties", self.properties)
        if not (self.folder / "data").exists():
            arguments = [
                "format",
                f"--cluster-id={self.cluster_id}",
                f"--config={file}",
                *self.format_arguments,
            ]
            output_of(java_command("kafka.tools.StorageTool", *arguments, version=self.version))
        return Process(java_command("kafka.Kafka", file, jvm=self.jvm, version=self.version), self.log_path)

    def is_ready(self) -> bool:
        if not is_listening(self.port):
            return False
        try:
            cluster = Kafka(f"{HOST}:{self.port}").admin.list_topics(timeout=1)
        except KafkaException:
            return False
        return self.properties["node.id"] in cluster.brokers


class KafkaCluster(Kafka, Scoped):
    """A scratch cluster. `with` starts it. Faults strike every node; `nodes[i]` has the same methods for one.

    `listeners` maps more listeners' names to their security protocols, and `address(name)` tells where they are.
    `advertised` gives a listener of a one-node cluster another port to advertise, such as a proxy's.
    """

    def __init__(
        self,
        nodes: int = 1,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        advertised: Mapping[str, int] | None = None,
        jvm: Sequence[str] = QUICK_JVM,
        version: str = KAFKA_VERSION,
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.ports = [{name: free_port() for name in protocols} for _ in range(nodes)]
        super().__init__(self.address("PLAINTEXT"))
        voters = ",".join(f"{node}@{HOST}:{ports['CONTROLLER']}" for node, ports in enumerate(self.ports))
        common = {
            "process.roles": "broker,controller",
            "controller.quorum.voters": voters,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "auto.create.topics.enable": "false",
            "default.replication.factor": nodes,
            "min.insync.replicas": nodes // 2 + 1,
            "offsets.topic.replication.factor": nodes,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": nodes,
            "transaction.state.log.min.isr": nodes // 2 + 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # A killed node can register again only when its session has run out.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 3000 if nodes == 1 else 6000,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.segment.delete.delay.ms": 1000,
        }
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.nodes: list[Broker] = []
        for node, ports in enumerate(self.ports):
            own = {
                "node.id": node,
                "listeners": _listener_list(ports),
                "advertised.listeners": _listener_list({**ports, **(advertised or {})}),
            }
            self.nodes.append(
                Broker(cluster_id, ports["PLAINTEXT"], {**common, **own, **(properties or {})}, jvm, version)
            )

    def address(self, listener: str) -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self.ports)

    def start(self) -> None:
        # No node gets ready without a quorum.
        for wait in (False, True):
            for node in self.nodes:
                node.start(wait)

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def pause(self) -> None:
        for node in self.nodes:
            node.pause()

    def resume(self) -> None:
        for node in self.nodes:
            node.resume()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        for node in self.nodes:
            node.close()


def _listener_list(ports: Mapping[str, int]) -> str:
    return ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())
