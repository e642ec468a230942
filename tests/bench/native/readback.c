/* readback.c - reads topics to their end as a read-committed consumer, faster than Python could.
 *
 * usage: readback BROKERS PARTITIONS SAMPLE_ONE_IN TOPIC...
 * Prints, for about one key in SAMPLE_ONE_IN, "TOPIC VALUE" with its last value in hex. The last line has
 * the records, the distinct keys, the bytes, and the records appended after the first fifth with the
 * milliseconds that those took. A record without a key counts its value as its key. */
#include <err.h>
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdlib.h>
#include <string.h>
#include <utarray.h>
#include <uthash.h>
#include <xxhash.h>

enum { BATCH = 4096, PATIENCE_MS = 60000, WAIT_MS = 20 };

typedef struct {
    uint64_t key_hash;
    const char *topic;
    size_t size;
    UT_hash_handle hh;
    uint8_t value[];
} sample;

typedef struct {
    uint64_t sample_one_in;
    uint64_t bytes;
    UT_array key_hashes, append_times;
    sample *samples;
} tally;

static void keep_sample(tally *tally, uint64_t key_hash, const rd_kafka_message_t *record)
{
    sample *kept = malloc(sizeof *kept + record->len), *replaced;
    if (kept == nullptr)
        err(1, "malloc");
    *kept = (sample){.key_hash = key_hash, .topic = rd_kafka_topic_name(record->rkt), .size = record->len};
    if (record->len > 0)
        memcpy(kept->value, record->payload, record->len);
    HASH_REPLACE(hh, tally->samples, key_hash, sizeof key_hash, kept, replaced);
    free(replaced);
}

static void count_record(tally *tally, const rd_kafka_message_t *record)
{
    uint64_t topic_seed = (uintptr_t)record->rkt;
    uint64_t key_hash = record->key != nullptr
                            ? XXH3_64bits_withSeed(record->key, record->key_len, topic_seed)
                            : XXH3_64bits_withSeed(record->payload, record->len, topic_seed);
    uint64_t appended = rd_kafka_message_timestamp(record, nullptr);
    utarray_push_back(&tally->key_hashes, &key_hash);
    utarray_push_back(&tally->append_times, &appended);
    tally->bytes += record->key_len + record->len;
    if (key_hash % tally->sample_one_in == 0)
        keep_sample(tally, key_hash, record);
}

static rd_kafka_t *open_consumer(const char *brokers)
{
    /* A full queue would make librdkafka pause for a second. */
    const char *settings[][2] = {{"bootstrap.servers", brokers},
                                 {"isolation.level", "read_committed"},
                                 {"enable.partition.eof", "true"},
                                 {"fetch.wait.max.ms", "20"},
                                 {"fetch.error.backoff.ms", "20"},
                                 {"queued.min.messages", "10000000"},
                                 {"queued.max.messages.kbytes", "2000000"},
                                 {"log_level", "3"}};
    char why[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], why, sizeof why) != RD_KAFKA_CONF_OK)
            errx(1, "%s", why);
    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, why, sizeof why);
    if (consumer == nullptr)
        errx(1, "%s", why);
    return consumer;
}

/* No transaction may be open, or a partition's end comes early and records are missed in the count. */
static void read_to_end(rd_kafka_queue_t *queue, long partitions, tally *tally)
{
    for (int idle_ms = 0; partitions > 0;) {
        rd_kafka_message_t *batch[BATCH];
        ssize_t count = rd_kafka_consume_batch_queue(queue, WAIT_MS, batch, BATCH);
        idle_ms = count > 0 ? 0 : idle_ms + WAIT_MS;
        if (idle_ms > PATIENCE_MS)
            errx(1, "%ld partitions were not read to their end", partitions);
        for (ssize_t i = 0; i < count; i++) {
            if (batch[i]->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
                partitions--;
            else if (batch[i]->err)
                errx(1, "%s", rd_kafka_message_errstr(batch[i]));
            else
                count_record(tally, batch[i]);
            rd_kafka_message_destroy(batch[i]);
        }
    }
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void print_tally(tally *tally)
{
    size_t records = utarray_len(&tally->key_hashes), keys = 0, timed = 0;
    if (records == 0)
        errx(1, "the topics are empty");
    for (const sample *kept = tally->samples; kept != nullptr; kept = kept->hh.next) {
        printf("%s ", kept->topic);
        for (size_t i = 0; i < kept->size; i++)
            printf("%02x", kept->value[i]);
        putchar('\n');
    }
    utarray_sort(&tally->key_hashes, compare_numbers);
    utarray_sort(&tally->append_times, compare_numbers);
    const uint64_t *hashes = (uint64_t *)tally->key_hashes.d, *times = (uint64_t *)tally->append_times.d;
    uint64_t start = times[records / 5];
    for (size_t i = 0; i < records; i++) {
        keys += i == 0 || hashes[i] != hashes[i - 1];
        timed += times[i] > start;
    }
    printf("%zu %zu %" PRIu64 " %zu %" PRIu64 "\n", records, keys, tally->bytes, timed,
           times[records - 1] - start);
}

int main(int count, char **arguments)
{
    if (count < 5)
        errx(2, "usage: readback BROKERS PARTITIONS SAMPLE_ONE_IN TOPIC...");
    static tally tally;
    const UT_icd number = {.sz = sizeof(uint64_t)};
    utarray_init(&tally.key_hashes, &number);
    utarray_init(&tally.append_times, &number);
    tally.sample_one_in = strtoull(arguments[3], nullptr, 10);
    long partitions = strtol(arguments[2], nullptr, 10);

    rd_kafka_t *consumer = open_consumer(arguments[1]);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
    for (int i = 4; i < count; i++) {
        rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, arguments[i], nullptr);
        for (int partition = 0; partition < partitions; partition++)
            if (rd_kafka_consume_start_queue(topic, partition, 0, queue) != 0)
                errx(1, "%s: %s", arguments[i], rd_kafka_err2str(rd_kafka_last_error()));
    }
    read_to_end(queue, partitions * (count - 4), &tally);
    print_tally(&tally);
    /* librdkafka's threads still run, and exit handlers would pull its libraries from under them. */
    _Exit(fflush(stdout) != 0);
}
