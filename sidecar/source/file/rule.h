/* rule.h - says, from another field, whether an item that shares its bytes is the live one. */
#ifndef CDC_RULE_H
#define CDC_RULE_H

#include "source/file/code_page.h"
#include "source/file/copybook.h"

typedef struct {
    int64_t number;   /* for a numeric field */
    cdc_buffer bytes; /* for any other: in the file's code page */
    uint8_t padding;  /* stands for the bytes that the field has beyond those */
} cdc_rule_value;

/* All zeros is no rule. */
typedef struct {
    const cdc_item *field;
    cdc_rule_value *bounds; /* the lowest and the highest of each range */
    size_t bound_count;
} cdc_rule;

/* `text` is `FIELD = a, b` or the name of a level 88. Returns NULL, or what is wrong. Free the rule either
 * way. */
const char *cdc_rule_parse(cdc_rule *rule, const char *text, const cdc_copybook *copybook,
                           const cdc_code_page *page);
void cdc_rule_free(cdc_rule *rule);

bool cdc_rule_matches_number(const cdc_rule *rule, int64_t number);
bool cdc_rule_matches_bytes(const cdc_rule *rule, cdc_bytes field);

#endif
