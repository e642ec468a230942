/* plan.h - a copybook and the settings, worked out into a table and a way to decode each of its fields. */
#ifndef CDC_PLAN_H
#define CDC_PLAN_H

#include "config/config.h"
#include "source/file/code_page.h"
#include "source/file/copybook.h"
#include "source/file/rule.h"
#include "source/table.h"
#include "value.h"

typedef struct {
    Cdcproto__Kind kind;
    cdc_storage storage; /* the item's, unless source.field_types says otherwise */
    cdc_place place;     /* number 0: it is not published */
    bool nullable;
    bool lenient; /* if it is invalid it gets a caveat, and the record goes on */
    bool in_key;
    bool little_endian;
    bool left_out; /* FILLER, or a variant that is never live */
    cdc_rule rule;
} cdc_field_plan;

typedef struct {
    cdc_copybook copybook;
    cdc_field_plan *fields; /* by the item's index */
    cdc_relation relation;
    const cdc_file_options *options;
    cdc_code_page *page, *national;
    uint8_t space;
    bool ebcdic;
    bool hex_floats;
    bool hides_any; /* column: errors then quote no bytes, since fields can share them */
    size_t record_length;
    const cdc_item *follower;  /* the first field whose place depends on source.occurs_storage */
    const cdc_item *undecided; /* the first item that is published beside another with the same bytes */
} cdc_plan;

/* The config outlives the plan. Free the plan either way. */
bool cdc_plan_make(cdc_plan *plan, cdc_bytes copybook, const cdc_config *config, cdc_error *error);
bool cdc_plan_load(cdc_plan *plan, const cdc_config *config, cdc_error *error); /* reads source.copybook */
void cdc_plan_free(cdc_plan *plan);

/* The last step of making a plan: numbers the fields and sets `relation`. */
bool cdc_plan_describe(cdc_plan *plan, const cdc_config *config, cdc_error *error);

#endif
