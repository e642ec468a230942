/* evolve.h - decides what a schema becomes when its table changes. No I/O.
 *
 * The wanted tree is what the table would get with no past. The held tree has every field that the subject
 * has ever had. A number stays with its column, unless name_history.h moves it with the column's name. */
#ifndef CDC_EVOLVE_H
#define CDC_EVOLVE_H

#include "schema/dialect.h"

/* The edits that may be made to an existing field. A registry that refuses one level is offered the next. */
typedef enum {
    CDC_EDITS_ALL, /* rename, widen, make optional */
    CDC_EDITS_RENAMES,
    CDC_EDITS_NONE,
    CDC_EDITS_FROZEN, /* for keys: none, and a rename does not count as a change */
} cdc_edits;

typedef struct {
    cdc_arena *arena;
    const cdc_dialect *dialect;
    const cdc_tree *wanted;
    bool stable_numbers; /* a source number never passes to another column */
    /* Sources above last_column and outside the metadata's range, taken modulo `stride`, are of columns that
     * the table did not have yet. 0 if unknown. */
    uint32_t last_column, stride;
} cdc_evolution;

/* Adds a registered version to the held tree. Call it for each version, oldest first, with its place from 1.
 */
void cdc_evolve_absorb(const cdc_evolution *evolution, cdc_tree *held, const cdc_tree *version,
                       uint32_t place);

/* Notes that the table has come as far as the version in that place. */
void cdc_evolve_reach(cdc_tree *held, uint32_t place);

/* For a table that is no longer the same object: its columns must be found again by name. */
void cdc_evolve_unbind(cdc_tree *held);

typedef struct {
    const cdc_tree *version; /* NULL: go by the held tree's names */
    bool revive;             /* any column may take up a dropped field of its name */
    bool replaying;          /* a column may take up a field that is ahead, even one that is dropped later */
} cdc_binding;

/* Finds by name the fields whose source is not known. */
void cdc_evolve_bind(const cdc_evolution *evolution, cdc_tree *held, cdc_binding how);

/* Whether the version's fields in use are named exactly as the wanted ones. */
bool cdc_evolve_names_match(const cdc_evolution *evolution, const cdc_tree *version);

/* Makes a bound tree able to carry the wanted one, and sets each field's input. Returns whether its schema
 * changed. */
bool cdc_evolve_shape(const cdc_evolution *evolution, cdc_tree *held, cdc_edits edits);

/* The version, with its inputs set, if it can carry the wanted tree as it stands; else NULL. */
cdc_tree *cdc_evolve_fit(const cdc_evolution *evolution, const cdc_tree *held, const cdc_tree *version,
                         cdc_edits edits);

/* The message of `tree` that stands for message `index` of `other`: its index, which is out of range if there
 * is none, and the message or NULL. */
size_t cdc_evolve_place(const cdc_tree *tree, const cdc_tree *other, size_t index);
cdc_tree_message *cdc_evolve_counterpart(const cdc_tree *tree, const cdc_tree *other, size_t index);

/* The field of `message` that stands for a field of a registered version, or NULL. */
cdc_tree_field *cdc_evolve_same_field(const cdc_dialect *dialect, const cdc_tree_message *message,
                                      const cdc_tree_field *field);

/* Gives `tree` a message for each of `other`'s. Returns whether it lacked any. */
bool cdc_evolve_add_messages(cdc_arena *arena, cdc_tree *tree, const cdc_tree *other);

/* Copies the type of a field of `other` to one of `tree`, which has its messages. */
void cdc_evolve_copy_type(const cdc_tree *tree, cdc_tree_field *field, const cdc_tree *other,
                          const cdc_tree_field *model);

/* Whether a field of `tree` and a wanted column differ in no more than width and nullability. */
bool cdc_evolve_is_same_kind(const cdc_evolution *evolution, const cdc_tree *tree,
                             const cdc_tree_field *field, const cdc_tree_field *column);

typedef enum { CDC_FIT_OK, CDC_FIT_OTHER_KIND, CDC_FIT_TOO_NARROW, CDC_FIT_NOT_NULLABLE } cdc_field_fit;

/* Whether a field of `tree` can hold every value of a wanted column, or why not. */
cdc_field_fit cdc_evolve_check_fit(const cdc_evolution *evolution, const cdc_tree *tree,
                                   const cdc_tree_field *field, const cdc_tree_field *column);

/* Whether the fields of this message of `tree` are added and dropped with the table's columns. */
bool cdc_evolve_is_row(const cdc_tree *tree, const cdc_tree_message *message);

uint32_t cdc_evolve_next_number(const cdc_tree_message *message);
bool cdc_evolve_number_is_free(const cdc_tree_message *message, uint32_t number);

/* Keeps a name that the field has had, where readers go by name. */
void cdc_evolve_keep_name(const cdc_evolution *evolution, cdc_tree_field *field, char *name);

#endif
