"""Real services on loopback, the sidecar as a process, and readers that share no code with it."""

from .downloads import ROOT
from .kafka import Kafka, KafkaCluster
from .kafka_proxy import KafkaProxy
from .postgres import Database, Postgres
from .process import Process, free_port
from .proxy import Proxy
from .readers import Decoder, RawRecord, Record, fold, read_raw
from .registry import Apicurio, Registry
from .sidecar import Run, Sidecar
from .waiting import wait_for

__all__ = [
    "ROOT",
    "Apicurio",
    "Database",
    "Decoder",
    "Kafka",
    "KafkaCluster",
    "KafkaProxy",
    "Postgres",
    "Process",
    "Proxy",
    "RawRecord",
    "Record",
    "Registry",
    "Run",
    "Sidecar",
    "fold",
    "free_port",
    "read_raw",
    "wait_for",
]
