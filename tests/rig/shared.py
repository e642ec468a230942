"""One Kafka and one registry for several test processes, which find them through the environment."""

import contextlib
from collections.abc import Iterator

from .kafka import KafkaCluster
from .registry import Apicurio

BROKERS_VARIABLE = "CDCPROTO_TEST_BROKERS"
REGISTRY_VARIABLE = "CDCPROTO_TEST_REGISTRY"


@contextlib.contextmanager
def kafka_and_registry() -> Iterator[tuple[KafkaCluster, Apicurio]]:
    """Starts the two side by side."""
    with contextlib.closing(Apicurio()) as registry:
        registry.start(wait=False)
        with KafkaCluster() as kafka:
            registry.start()
            yield kafka, registry
