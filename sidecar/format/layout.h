/* layout.h - the tree that a table wants under each layout. Its fields are numbered as envelope.c writes
 * them; evolution may give them other numbers. */
#ifndef CDC_LAYOUT_H
#define CDC_LAYOUT_H

#include "format/typing.h"

typedef enum {
    CDC_META_OP = 1,
    CDC_META_POSITION,
    CDC_META_TABLE,
    CDC_META_TRANSACTION,
    CDC_META_COMMIT_TIME,
    CDC_META_CAVEATS,
    CDC_META_OLD_KEY, /* among the metadata only in the flat layout */
    CDC_META_SEQUENCE,
    CDC_META_TIMESTAMP,
    CDC_META_END
} cdc_meta;

enum { CDC_CHANGE_META = 1, CDC_CHANGE_BEFORE, CDC_CHANGE_AFTER, CDC_CHANGE_OLD_KEY };
enum { CDC_CHANGE_LIST = 2 }; /* a generic record's columns, or a commit's counts */
enum { CDC_CAVEAT_COLUMN = 1, CDC_CAVEAT_KIND, CDC_CAVEAT_EXACT };
enum { CDC_ENTRY_NAME = 1, CDC_ENTRY_VALUE, CDC_ENTRY_PRESENT, CDC_ENTRY_BEFORE, CDC_ENTRY_BEFORE_PRESENT };
enum { CDC_COUNT_TABLE = 1, CDC_COUNT_ROWS };
enum { CDC_WRAPPER_POSITION = 1, CDC_WRAPPER_TABLE, CDC_WRAPPER_OP, CDC_WRAPPER_PAYLOAD };

/* A flat record's numbers come in bands of cdc_layout_stride, so that columns keep their own. */
typedef enum {
    CDC_BAND_VALUE,
    CDC_BAND_META,
    CDC_BAND_BEFORE,
    CDC_BAND_PRESENT,
    CDC_BAND_BEFORE_PRESENT
} cdc_band;
uint32_t cdc_layout_stride(const cdc_table *table);

/* The name of a metadata field, or NULL if the settings leave it out. */
const char *cdc_meta_name(const cdc_format_options *options, cdc_meta meta);
bool cdc_meta_can_be_omitted(const char *name);

/* Each adds its root message, and all that it needs, to an empty tree. */
void cdc_layout_row(const cdc_typing *typing, const cdc_columns *columns);
void cdc_layout_key(const cdc_typing *typing, const cdc_columns *columns);
void cdc_layout_nested(const cdc_typing *typing, const cdc_columns *columns);
void cdc_layout_flat(const cdc_typing *typing, const cdc_columns *columns, uint32_t stride);
void cdc_layout_generic(const cdc_typing *typing);
void cdc_layout_commit(const cdc_typing *typing);
void cdc_layout_wrapper(const cdc_typing *typing, bool binary_payload);

#endif
