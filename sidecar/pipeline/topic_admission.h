/* topic_admission.h - decides whether a table may write to its topic, for `run` and `check` alike: the topic
 * must be this pipeline's, and its settings must not delete what consumers need. */
#ifndef CDC_TOPIC_ADMISSION_H
#define CDC_TOPIC_ADMISSION_H

#include "pipeline/session.h"
#include "pipeline/view.h"

/* At the start of a session, once deleted topics have been detected. */
bool cdc_admit_stored_topics(cdc_session *session, cdc_error *error);
/* Saves cdc_admit_topic its requests, by making them for many prepared feeds at once. Some may be NULL. */
bool cdc_claim_feed_topics(cdc_session *session, cdc_feed **feeds, size_t count, cdc_error *error);
/* Fails with a table error if the feed must not write to its topic, which exists. Call it before the codec
 * registers a schema. */
bool cdc_admit_topic(cdc_session *session, cdc_feed *feed, cdc_error *error);
/* Records an admitted topic in the state of a table that has none yet. */
bool cdc_adopt_topic(cdc_session *session, cdc_feed *feed, cdc_error *error);

/* Looks up the tables' topics and their owners, for cdc_check_topic. */
bool cdc_look_up_table_topics(cdc_view *view, const cdc_table_view *tables, size_t count, cdc_error *error);
/* The rules of cdc_admit_topic. Changes nothing; reports warnings. */
bool cdc_check_topic(cdc_view *view, const cdc_table_view *table, cdc_report *report, cdc_error *error);

#endif
