x-shared: &shared {exclude_columns: [card], headers: true}
name: shop
source:
  url: postgresql://cdc@db/${WORD}${OTHER:-x}
  include: ["public.*"]
kafka: {brokers: "kafka:9092", commit_ms: 5, properties: {linger.ms: 1}}
defaults:
  format: avro
tables:
  public.invoice:
    <<: *shared
    key: id, tenant
