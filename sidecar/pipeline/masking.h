/* masking.h - gives the column policy the catalog and the stored state that it needs, and applies its
 * results. */
#ifndef CDC_MASKING_H
#define CDC_MASKING_H

#include "pipeline/pipeline.h"
#include "pipeline/view.h"

struct cdc_session;
struct cdc_feed;

/* mask_settings.c: the validity of the settings' names. */

/* Call after the state is loaded and before the source starts. Fails if a name matches nothing. */
bool cdc_masking_start_session(struct cdc_session *session, cdc_error *error);
/* The same for a view whose catalog and state are loaded. Only the first call has an effect. */
bool cdc_masking_start_view(cdc_view *view, cdc_error *error);
/* The same, but reports every such name. It needs the state, so before a run that may be resuming it leaves
 * the names to the session. */
void cdc_masking_check_settings(cdc_view *view, bool resuming, bool kafka_answers, cdc_check_mode mode,
                                cdc_report *report);

/* masking.c: the masks of each table. */

cdc_policy_table cdc_masking_describe_table(const cdc_source *source, const cdc_relation *relation);

/* Sets feed->columns for the feed's description. Call it before the codec is opened. */
bool cdc_masking_prepare_table(struct cdc_session *session, struct cdc_feed *feed, cdc_error *error);
/* For a new description of a parked table, in which a column may have a masked name only for a while. */
bool cdc_masking_observe_table(struct cdc_session *session, struct cdc_feed *feed, cdc_error *error);
/* For each entry of a catalog. Closes the feed's codec if its masks have changed. */
bool cdc_masking_observe_entry(struct cdc_session *session, struct cdc_feed *feed,
                               const cdc_catalog_entry *entry, cdc_error *error);
/* Call before the first row of a partition that no catalog has shown. */
bool cdc_masking_add_partition(struct cdc_session *session, struct cdc_feed *feed, uint64_t partition_id,
                               cdc_error *error);
/* The masks that `run` would apply to a table of the view's catalog. The caller frees columns->masks. */
bool cdc_masking_resolve_view(cdc_view *view, const cdc_relation *relation, const cdc_stored *stored,
                              cdc_resolution *columns, cdc_error *error);

/* Fails if the rows of `id`, which is the table or a partition of it, have been or will be under a stricter
 * section than its own. `current` is the table's description in the current catalog, or NULL. */
bool cdc_masking_check_lineage(const cdc_config *config, const cdc_state *state, const cdc_relation *relation,
                               uint64_t id, const cdc_relation *current, cdc_error *error);

#endif
