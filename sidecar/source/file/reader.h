/* reader.h - cuts a file into records, and gives none that was read while the file was changing. */
#ifndef CDC_READER_H
#define CDC_READER_H

#include "file_bookmark.pb-c.h"
#include "source/file/decoder.h"

typedef Cdcproto__File__Place cdc_file_place;

typedef struct {
    uint64_t stamp;    /* changes with any write, and is never 0 */
    uint64_t identity; /* lasts through writes and renames */
    uint64_t size;
    int64_t written_micros, changed_micros;
    bool is_file, is_folder;
} cdc_file_facts;

/* As fstatat, with an empty name for the descriptor itself. On failure, errno is set. */
bool cdc_file_examine(int folder, const char *name, cdc_file_facts *facts);

typedef enum {
    CDC_READER_OK,
    CDC_READER_END,
    CDC_READER_CHANGED,    /* the file is not as it was; look at it again later */
    CDC_READER_INCOMPLETE, /* it ends inside a record; the error says where */
    CDC_READER_FAILED,
} cdc_reader_status;

typedef struct cdc_reader cdc_reader;

/* The plan outlives the reader. */
cdc_reader *cdc_reader_new(const cdc_plan *plan);
void cdc_reader_free(cdc_reader *reader); /* accepts NULL */

/* Opens the file, if it still has that stamp, in place of the last one. */
cdc_reader_status cdc_reader_open(cdc_reader *reader, const char *path, uint64_t stamp, cdc_error *error);
void cdc_reader_close(cdc_reader *reader);

/* Goes to a place, and makes sure that the bytes before it have the digest, if one is given. If they have
 * not, it returns END and stays at the start. */
cdc_reader_status cdc_reader_resume(cdc_reader *reader, const cdc_file_place *place, const uint64_t *digest,
                                    cdc_error *error);

/* The row lasts until the next call. The place moves only with OK. */
cdc_reader_status cdc_reader_next(cdc_reader *reader, cdc_bytes *row, cdc_caveats *caveats, cdc_error *error);

cdc_file_place cdc_reader_place(const cdc_reader *reader);
uint64_t cdc_reader_digest(cdc_reader *reader); /* of the bytes before the place */

#endif
