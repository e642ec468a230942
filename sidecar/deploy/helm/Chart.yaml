apiVersion: v2
name: cdcproto
description: Change data capture into Kafka, exactly once
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
