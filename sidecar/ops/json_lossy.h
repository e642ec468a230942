/* json_lossy.h - a JSON string from text that may not be UTF-8, such as a message that was cut short. */
#ifndef CDC_JSON_LOSSY_H
#define CDC_JSON_LOSSY_H

#include <jansson.h>

/* Never NULL. If the text is not UTF-8, each byte outside ASCII becomes a question mark. */
json_t *cdc_json_lossy(const char *text);

#endif
