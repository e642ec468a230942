#include "source/file/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"

enum { CHUNK_SIZE = 256 << 10, WORD_SIZE = 4, SPANNED_BYTES_MAX = 2 * CDC_FILE_RECORD_MAX };
enum { SEGMENT_WHOLE, SEGMENT_FIRST, SEGMENT_LAST, SEGMENT_MIDDLE };

struct cdc_reader {
    const cdc_plan *plan;
    cdc_decoder *decoder;
    char *path;
    int descriptor;
    cdc_file_facts facts;
    cdc_file_place place;
    cdc_buffer window; /* the file's bytes from window_offset, which is not past the place */
    uint64_t window_offset;
    XXH3_state_t *digest;
    uint64_t digested;
    cdc_buffer spanned;
};

static int64_t micros_of(struct statx_timestamp time)
{
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

bool cdc_file_examine(int folder, const char *name, cdc_file_facts *facts)
{
    struct statx status;

    if (statx(folder, name, AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return false;
    *facts = (cdc_file_facts){.size = status.stx_size,
                              .written_micros = micros_of(status.stx_mtime),
                              .changed_micros = micros_of(status.stx_ctime),
                              .is_file = S_ISREG(status.stx_mode),
                              .is_folder = S_ISDIR(status.stx_mode)};

    /* Inode numbers are used again at once, so the time of birth tells a new file from a renamed one. */
    int64_t born = status.stx_mask & STATX_BTIME ? micros_of(status.stx_btime) : facts->written_micros;
    uint64_t parts[] = {status.stx_ino, (uint64_t)born, facts->size, (uint64_t)facts->written_micros,
                        (uint64_t)facts->changed_micros};
    facts->identity = XXH3_64bits(parts, 2 * sizeof parts[0]);
    facts->stamp = XXH3_64bits(parts, sizeof parts) | 1;
    return true;
}

cdc_reader *cdc_reader_new(const cdc_plan *plan)
{
    cdc_reader *reader = cdc_allocate(1, sizeof *reader);

    *reader = (cdc_reader){
        .plan = plan, .decoder = cdc_decoder_new(plan), .descriptor = -1, .digest = XXH3_createState()};
    if (reader->digest == nullptr)
        abort();
    cdc_buffer_reserve(&reader->window, CHUNK_SIZE);
    return reader;
}

void cdc_reader_close(cdc_reader *reader)
{
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    reader->descriptor = -1;
}

void cdc_reader_free(cdc_reader *reader)
{
    if (reader == nullptr)
        return;
    cdc_reader_close(reader);
    cdc_decoder_free(reader->decoder);
    cdc_buffer_free(&reader->window);
    cdc_buffer_free(&reader->spanned);
    XXH3_freeState(reader->digest);
    free(reader->path);
    free(reader);
}

static void start_at(cdc_reader *reader, uint64_t offset)
{
    cdcproto__file__place__init(&reader->place);
    reader->place.offset = reader->window_offset = reader->digested = offset;
    reader->window.size = 0;
    XXH3_64bits_reset(reader->digest);
}

static cdc_reader_status unreadable(const cdc_reader *reader, cdc_error *error)
{
    bool lasting = errno == EACCES || errno == EPERM;

    cdc_fail(error, lasting ? CDC_ERROR_FATAL : CDC_ERROR_RETRY, "could not read \"%s\": %s", reader->path,
             strerror(errno));
    return CDC_READER_FAILED;
}

cdc_reader_status cdc_reader_open(cdc_reader *reader, const char *path, uint64_t stamp, cdc_error *error)
{
    size_t length = reader->plan->record_length;

    cdc_reader_close(reader);
    start_at(reader, 0);
    free(reader->path);
    reader->path = cdc_copy_text(path);
    reader->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->descriptor < 0 || !cdc_file_examine(reader->descriptor, "", &reader->facts))
        return errno == ENOENT ? CDC_READER_CHANGED : unreadable(reader, error);
    if (reader->facts.stamp != stamp)
        return CDC_READER_CHANGED;
    if (reader->plan->options->record_format != CDC_RECORDS_FIXED || reader->facts.size % length == 0)
        return CDC_READER_OK;
    /* If the length is wrong, every record but the first would be garbled. */
    cdc_fail(error, CDC_ERROR_FATAL,
             "\"%s\" has %" PRIu64 " bytes, which is not a whole number of %zu-byte records", path,
             reader->facts.size, length);
    cdc_hint(error,
             "If the file is complete, check the copybook, source.record_length and source.record_format, "
             "and that it was transferred in binary mode, with no line ends.");
    return CDC_READER_INCOMPLETE;
}

uint64_t cdc_reader_digest(cdc_reader *reader)
{
    XXH3_64bits_update(reader->digest, reader->window.data + (reader->digested - reader->window_offset),
                       reader->place.offset - reader->digested);
    reader->digested = reader->place.offset;
    return XXH3_64bits_digest(reader->digest);
}

/* The window then reaches `end`, which is within the file. */
static cdc_reader_status slide_window(cdc_reader *reader, uint64_t end, cdc_error *error)
{
    cdc_buffer *window = &reader->window;
    size_t passed = reader->place.offset - reader->window_offset;

    cdc_reader_digest(reader);
    window->size -= passed;
    memmove(window->data, window->data + passed, window->size);
    reader->window_offset += passed;
    for (uint64_t held = 0; (held = reader->window_offset + window->size) < end;) {
        ssize_t got =
            pread(reader->descriptor, cdc_buffer_reserve(window, CHUNK_SIZE), CHUNK_SIZE, (off_t)held);
        cdc_file_facts now;

        if (got < 0 || !cdc_file_examine(reader->descriptor, "", &now))
            return unreadable(reader, error);
        /* Not the stamp, which a rename changes: a file that was replaced or removed is read to its end. */
        if (got == 0 || now.size != reader->facts.size || now.written_micros != reader->facts.written_micros)
            return CDC_READER_CHANGED;
        window->size += (size_t)got;
    }
    return CDC_READER_OK;
}

cdc_reader_status cdc_reader_resume(cdc_reader *reader, const cdc_file_place *place, const uint64_t *digest,
                                    cdc_error *error)
{
    if (place->offset > reader->facts.size)
        return CDC_READER_END;
    if (digest == nullptr)
        start_at(reader, place->offset);
    while (reader->place.offset < place->offset) {
        uint64_t end = place->offset - reader->place.offset < CHUNK_SIZE ? place->offset
                                                                         : reader->place.offset + CHUNK_SIZE;
        cdc_reader_status status = slide_window(reader, end, error);

        if (status != CDC_READER_OK)
            return status;
        reader->place.offset = end;
    }
    if (digest != nullptr && place->offset > 0 && cdc_reader_digest(reader) != *digest) {
        start_at(reader, 0);
        return CDC_READER_END;
    }
    reader->place = *place;
    return CDC_READER_OK;
}

static void name_record(const cdc_reader *reader, cdc_error *error)
{
    cdc_error cause = *error;

    cdc_fail(error, cause.class, "record %" PRIu64 " of \"%s\": %s", reader->place.records + 1, reader->path,
             cause.message);
    cdc_detail(error, "The record starts at byte %" PRIu64 ".", reader->place.offset);
    cdc_hint(error, "%s", cause.hint);
}

static cdc_reader_status take_bytes(cdc_reader *reader, cdc_file_place *at, size_t size, cdc_bytes *bytes,
                                    cdc_error *error)
{
    uint64_t end = at->offset + size;

    if (end > reader->facts.size) {
        cdc_fail(error, CDC_ERROR_FATAL, "the file ends inside the record or its block");
        cdc_hint(error, "If the file is complete, check source.record_format and source.rdw_counts_itself.");
        name_record(reader, error);
        return CDC_READER_INCOMPLETE;
    }
    if (end > reader->window_offset + reader->window.size) {
        cdc_reader_status status = slide_window(reader, end, error);

        if (status != CDC_READER_OK)
            return status;
    }
    *bytes = (cdc_bytes){reader->window.data + (at->offset - reader->window_offset), size};
    at->offset = end;
    return CDC_READER_OK;
}

static cdc_reader_status bad_word(const cdc_reader *reader, cdc_bytes word, const char *why, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL, "the descriptor word X'%08" PRIX64 "' %s",
             cdc_binary_value(word, false, false), why);
    cdc_hint(error, "Check source.record_format, source.rdw_order and source.rdw_counts_itself, and that the "
                    "transfer kept the descriptor words.");
    name_record(reader, error);
    return CDC_READER_FAILED;
}

/* Gives the length of what follows a descriptor word, and the word's other two bytes. */
static bool split_word(const cdc_file_options *options, cdc_bytes word, uint64_t *length, unsigned *flags)
{
    bool little = options->rdw_order == CDC_RDW_LITTLE;
    uint64_t value = cdc_binary_value(word, false, little), own = options->rdw_counts_itself ? WORD_SIZE : 0;

    *length = (value >> 16) - own;
    *flags = value & 0xffff;
    return value >> 16 >= own;
}

static cdc_reader_status enter_block(cdc_reader *reader, cdc_file_place *at, cdc_error *error)
{
    const cdc_file_options *options = reader->plan->options;
    cdc_bytes word;
    unsigned flags = 0;
    cdc_reader_status status = take_bytes(reader, at, WORD_SIZE, &word, error);

    if (status != CDC_READER_OK)
        return status;
    bool valid = split_word(options, word, &at->block_left, &flags) && flags == 0;
    if (options->rdw_order == CDC_RDW_BIG && word.data[0] >= 0x80) {
        at->block_left =
            (cdc_binary_value(word, false, false) & INT32_MAX) - (options->rdw_counts_itself ? WORD_SIZE : 0);
        valid = at->block_left <= INT32_MAX;
    }
    return valid && at->block_left >= WORD_SIZE ? CDC_READER_OK
                                                : bad_word(reader, word, "is not that of a block", error);
}

/* `continues`: earlier segments of the record have been taken. */
static cdc_reader_status take_segment(cdc_reader *reader, cdc_file_place *at, bool *continues,
                                      cdc_bytes *segment, cdc_error *error)
{
    bool blocked = reader->plan->options->record_format == CDC_RECORDS_BLOCKED;
    cdc_reader_status status =
        blocked && at->block_left == 0 ? enter_block(reader, at, error) : CDC_READER_OK;
    cdc_bytes word;
    uint64_t length = 0;
    unsigned flags = 0;

    if (status == CDC_READER_OK)
        status = take_bytes(reader, at, WORD_SIZE, &word, error);
    if (status != CDC_READER_OK)
        return status;
    if (!split_word(reader->plan->options, word, &length, &flags) || (flags & ~0x300U) != 0)
        return bad_word(reader, word, "is not that of a record", error);
    if (blocked && WORD_SIZE + length > at->block_left)
        return bad_word(reader, word, "reaches past the end of its block", error);

    unsigned kind = flags >> 8;
    if (*continues != (kind == SEGMENT_MIDDLE || kind == SEGMENT_LAST))
        return bad_word(reader, word, "is out of order among the segments of a spanned record", error);
    if (at->offset - reader->place.offset > SPANNED_BYTES_MAX)
        return bad_word(reader, word, "makes a spanned record too long", error);
    *continues = kind == SEGMENT_FIRST || kind == SEGMENT_MIDDLE;
    at->block_left -= blocked ? WORD_SIZE + length : 0;
    return take_bytes(reader, at, length, segment, error);
}

static cdc_reader_status take_variable(cdc_reader *reader, cdc_file_place *at, cdc_bytes *record,
                                       cdc_error *error)
{
    bool continues = false;
    cdc_reader_status status = take_segment(reader, at, &continues, record, error);

    if (!continues)
        return status;
    for (reader->spanned.size = 0; status == CDC_READER_OK;) {
        cdc_buffer_append(&reader->spanned, record->data, record->size);
        if (!continues)
            break;
        status = take_segment(reader, at, &continues, record, error);
    }
    *record = cdc_buffer_bytes(&reader->spanned);
    return status;
}

cdc_reader_status cdc_reader_next(cdc_reader *reader, cdc_bytes *row, cdc_caveats *caveats, cdc_error *error)
{
    cdc_file_place after = reader->place;
    cdc_bytes record;

    if (after.offset == reader->facts.size && after.block_left == 0)
        return CDC_READER_END;
    cdc_reader_status status = reader->plan->options->record_format == CDC_RECORDS_FIXED
                                   ? take_bytes(reader, &after, reader->plan->record_length, &record, error)
                                   : take_variable(reader, &after, &record, error);
    if (status != CDC_READER_OK)
        return status;
    if (!cdc_decode_record(reader->decoder, record, row, caveats, error)) {
        name_record(reader, error);
        return CDC_READER_FAILED;
    }
    after.records++;
    reader->place = after;
    return CDC_READER_OK;
}

cdc_file_place cdc_reader_place(const cdc_reader *reader)
{
    return reader->place;
}
