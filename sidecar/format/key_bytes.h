/* key_bytes.h - inspects the encoded keys that a topic holds, with no request to the registry. */
#ifndef CDC_KEY_BYTES_H
#define CDC_KEY_BYTES_H

#include "format/codec.h"

/* Whether the codec could have written this key: it has the codec's schema id or, with no registry, its
 * fields. */
bool cdc_key_matches_schema(cdc_codec *codec, cdc_bytes key);

/* For a codec with a migrated key. Returns the part of `key` that encodes the first key's columns, or fewer
 * of them. It is the same under every key that the topic has had. */
cdc_bytes cdc_key_find_first_columns(const cdc_codec *codec, cdc_bytes key);

#endif
