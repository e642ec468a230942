#include "source/file/ledger.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"

enum { BOOKMARK_VERSION = 1 };

/* What uploaders and editors call a file until it is complete, and copybooks. */
static const char *const passed_over[] = {".*",        "*~",         "*.tmp",        "*.temp", "*.part",
                                          "*.partial", "*.filepart", "*.crdownload", "*.cpy"};

static bool is_wanted(const cdc_strings *patterns, const char *name)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], name, FNM_PERIOD) == 0)
            return true;
    for (size_t i = 0; i < CDC_COUNT_OF(passed_over); i++)
        if (fnmatch(passed_over[i], name, FNM_CASEFOLD) == 0)
            return false;
    return patterns->count == 0;
}

static void add_entry(const cdc_ledger *ledger, cdc_buffer *entries, const char *name,
                      const cdc_file_facts *facts)
{
    cdc_ledger_entry entry = {.name = cdc_copy_text(name),
                              .facts = *facts,
                              .progress.place = CDCPROTO__FILE__PLACE__INIT,
                              .unchanged_since_ms = cdc_now_ms(),
                              .late = ledger->scanned};

    cdc_buffer_append(entries, &entry, sizeof entry);
}

static bool list_folder(const cdc_ledger *ledger, cdc_buffer *entries, cdc_error *error)
{
    DIR *folder = opendir(ledger->path);
    cdc_file_facts copybook = {}, facts;

    if (folder == nullptr)
        return cdc_fail(error, CDC_ERROR_FATAL, "could not list \"%s\": %s", ledger->path, strerror(errno));
    cdc_file_examine(AT_FDCWD, ledger->options->copybook, &copybook);
    errno = 0;
    for (const struct dirent *file = nullptr; (file = readdir(folder)) != nullptr; errno = 0) {
        if (!is_wanted(&ledger->options->files, file->d_name))
            continue;
        if (!cdc_file_examine(dirfd(folder), file->d_name, &facts)) {
            if (errno != ENOENT)
                break;
        } else if (facts.is_file && facts.identity != copybook.identity) {
            add_entry(ledger, entries, file->d_name, &facts);
        }
    }
    int cause = errno;
    closedir(folder);
    if (cause != 0)
        return cdc_fail(error, CDC_ERROR_RETRY, "could not list \"%s\": %s", ledger->path, strerror(cause));
    if (entries->size / sizeof(cdc_ledger_entry) <= CDC_LEDGER_FILES_MAX)
        return true;
    cdc_fail(error, CDC_ERROR_FATAL, "\"%s\" has more than %d record files", ledger->path,
             CDC_LEDGER_FILES_MAX);
    return cdc_hint(error, "Move files that have been delivered to another folder.");
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const cdc_ledger_entry *)a)->name, ((const cdc_ledger_entry *)b)->name);
}

static int by_identity(const void *a, const void *b)
{
    uint64_t first = ((const cdc_ledger_entry *)a)->facts.identity;
    uint64_t second = ((const cdc_ledger_entry *)b)->facts.identity;

    return (first > second) - (first < second);
}

static int by_both(const void *a, const void *b)
{
    return by_identity(a, b) != 0 ? by_identity(a, b) : by_name(a, b);
}

/* Each pass hands the progress of old entries to the new ones that are equal to them in `order`, which both
 * are left in. */
static void carry_over(cdc_ledger *old, cdc_ledger *new, int (*order)(const void *, const void *))
{
    size_t kept = 0, at = 0;

    qsort(old->entries, old->count, sizeof *old->entries, order);
    qsort(new->entries, new->count, sizeof *new->entries, order);
    for (size_t i = 0; i < old->count; i++) {
        cdc_ledger_entry *was = &old->entries[i];

        while (at < new->count && (order(&new->entries[at], was) < 0 || new->entries[at].known))
            at++;
        if (at == new->count || order(&new->entries[at], was) != 0) {
            old->entries[kept++] = *was;
            continue;
        }
        cdc_ledger_entry *is = &new->entries[at];
        is->known = true;
        is->progress = was->progress;
        is->late = was->late;
        if (is->facts.stamp == was->facts.stamp) {
            is->unchanged_since_ms = was->unchanged_since_ms;
            is->incomplete = was->incomplete;
        }
        new->unsaved |= by_both(is, was) != 0;
    }
    old->count = kept;
}

static bool forget(cdc_ledger *ledger, const cdc_ledger_entry *gone, bool recover, cdc_error *error)
{
    const cdc_file_progress *progress = &gone->progress;

    ledger->unsaved = true;
    ledger->files_gone |= progress->place.records > 0;
    if (progress->place.offset >= progress->size)
        return true;
    cdc_fail(error, CDC_ERROR_FATAL, "\"%s\" has gone, and only its first %" PRIu64 " records were delivered",
             gone->name, progress->place.records);
    cdc_hint(error, "Put it back, or go on without the rest by `cdcproto run --recover`.");
    if (recover)
        cdc_log(CDC_LOG_WARNING, "%s", error->message);
    return recover;
}

static bool take_over(cdc_ledger *now, const cdc_ledger *before, bool recover, cdc_error *error)
{
    cdc_ledger unmatched = *before;
    bool sound = true;

    unmatched.entries = cdc_allocate(before->count, sizeof *before->entries);
    for (size_t i = 0; i < before->count; i++)
        unmatched.entries[i] = before->entries[i];
    /* First the files that stayed, then those that were renamed, then those that took another's name. */
    carry_over(&unmatched, now, by_both);
    carry_over(&unmatched, now, by_identity);
    carry_over(&unmatched, now, by_name);
    for (size_t i = 0; sound && i < unmatched.count; i++)
        sound = forget(now, &unmatched.entries[i], recover, error);
    free(unmatched.entries);
    return sound;
}

bool cdc_ledger_scan(cdc_ledger *ledger, bool recover, bool *missing, cdc_error *error)
{
    cdc_file_facts facts;
    cdc_buffer entries = {};
    bool sound = true;

    *missing = !cdc_file_examine(AT_FDCWD, ledger->path, &facts);
    if (*missing || !(facts.is_file || facts.is_folder)) {
        cdc_fail(error, CDC_ERROR_FATAL, "could not read \"%s\": %s", ledger->path,
                 *missing ? strerror(errno) : "it is neither a regular file nor a folder");
        return cdc_hint(error,
                        "source.url must be `file:` and the path of a record file, or of a folder of them.");
    }
    cdc_buffer_reserve(&entries, 1);
    if (facts.is_folder)
        sound = list_folder(ledger, &entries, error);
    else
        add_entry(ledger, &entries, basename(ledger->path), &facts);

    cdc_ledger now = *ledger;
    now.is_folder = facts.is_folder;
    now.entries = (cdc_ledger_entry *)entries.data;
    now.count = entries.size / sizeof *now.entries;
    now.scanned = true;
    sound = sound && take_over(&now, ledger, recover, error);
    cdc_ledger_free(sound ? ledger : &now);
    if (sound)
        *ledger = now;
    return sound;
}

void cdc_ledger_free(cdc_ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++)
        free(ledger->entries[i].name);
    free(ledger->entries);
    *ledger = (cdc_ledger){.path = ledger->path, .options = ledger->options};
}

cdc_reader_status cdc_ledger_open(const cdc_ledger *ledger, size_t index, cdc_reader *reader,
                                  cdc_error *error)
{
    const cdc_ledger_entry *entry = &ledger->entries[index];
    bool has_slash = ledger->path[strlen(ledger->path) - 1] == '/';
    char *path = ledger->is_folder ? cdc_format("%s%s%s", ledger->path, has_slash ? "" : "/", entry->name)
                                   : cdc_copy_text(ledger->path);
    cdc_reader_status status = cdc_reader_open(reader, path, entry->facts.stamp, error);

    free(path);
    return status;
}

void cdc_ledger_save(const cdc_ledger *ledger, cdc_buffer *bookmark)
{
    Cdcproto__File__Bookmark message = CDCPROTO__FILE__BOOKMARK__INIT;
    Cdcproto__File__Progress *files = cdc_allocate(ledger->count, sizeof *files);

    message.version = BOOKMARK_VERSION;
    message.batch = ledger->batch;
    message.files_gone = ledger->files_gone;
    message.files = cdc_allocate(ledger->count, sizeof(Cdcproto__File__Progress *));
    for (size_t i = 0; i < ledger->count; i++) {
        cdc_ledger_entry *entry = &ledger->entries[i];
        Cdcproto__File__Progress *file = &files[i];

        if (entry->progress.place.offset == 0 && entry->progress.finished == 0)
            continue;
        cdcproto__file__progress__init(file);
        file->name = (ProtobufCBinaryData){strlen(entry->name), (uint8_t *)entry->name};
        file->place = &entry->progress.place;
        file->digest = entry->progress.digest;
        file->identity = entry->facts.identity;
        file->finished = entry->progress.finished;
        file->size = entry->progress.size;
        message.files[message.n_files++] = file;
    }
    cdc_pack(&message.base, bookmark);
    free(message.files);
    free(files);
}

cdc_file_place cdc_file_place_copy(const cdc_file_place *unpacked)
{
    cdc_file_place place = CDCPROTO__FILE__PLACE__INIT;

    if (unpacked != nullptr) {
        place.offset = unpacked->offset;
        place.block_left = unpacked->block_left;
        place.records = unpacked->records;
    }
    return place;
}

bool cdc_ledger_restore(cdc_ledger *ledger, cdc_bytes bookmark, cdc_error *error)
{
    cdc_ledger_free(ledger);
    if (bookmark.size == 0)
        return true;

    Cdcproto__File__Bookmark *message =
        cdcproto__file__bookmark__unpack(nullptr, bookmark.size, bookmark.data);
    if (message == nullptr || message->version != BOOKMARK_VERSION) {
        if (message != nullptr)
            cdcproto__file__bookmark__free_unpacked(message, nullptr);
        cdc_fail(error, CDC_ERROR_FATAL,
                 "the stored position is not one that this release's file source wrote");
        return cdc_hint(error, "Give each pipeline its own name, and do not go back to an older release.");
    }
    ledger->batch = message->batch;
    ledger->files_gone = message->files_gone;
    ledger->entries = cdc_allocate(message->n_files, sizeof *ledger->entries);
    for (; ledger->count < message->n_files; ledger->count++) {
        const Cdcproto__File__Progress *file = message->files[ledger->count];

        ledger->entries[ledger->count] = (cdc_ledger_entry){
            .name = cdc_copy(file->name.data, file->name.len),
            .facts.identity = file->identity,
            .progress = {cdc_file_place_copy(file->place), file->digest, file->finished, file->size}};
    }
    cdcproto__file__bookmark__free_unpacked(message, nullptr);
    return true;
}
