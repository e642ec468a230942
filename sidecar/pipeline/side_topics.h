/* side_topics.h - names and tests the topics that belong to no table. session.h has what writes them. */
#ifndef CDC_SIDE_TOPICS_H
#define CDC_SIDE_TOPICS_H

#include "sink/sink.h"

/* Finds or adds the topic of a template of {name} and {prefix}, with no request. */
cdc_topic *cdc_side_topic(cdc_sink *sink, const char *template, const char *prefix);
/* Fails if a topic that has been looked up is compacted against our wish. */
bool cdc_side_topic_check(const cdc_topic *topic, cdc_error *error);

#endif
