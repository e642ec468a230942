/* existing_keys.h - checks the keys in a topic that the state does not describe, as after `drop`. */
#ifndef CDC_EXISTING_KEYS_H
#define CDC_EXISTING_KEYS_H

#include "pipeline/route.h"

/* Fails with a table error if the topic's latest rows have another key or other partitions than the route and
 * codec give. The sweep would delete those keys, and a sink would lose the rows. */
bool cdc_check_existing_keys(cdc_sink *sink, cdc_topic *topic, const cdc_route *route, cdc_codec *codec,
                             cdc_error *error);

#endif
