/* printer.h - shows the keys and values of a topic, in any format, as JSON. */
#ifndef CDC_PRINTER_H
#define CDC_PRINTER_H

#include "buffer.h"
#include "schema/registry.h"

typedef struct cdc_printer cdc_printer;

/* `registry` may be NULL. `codec` may be too; with it, unframed binary Avro can be read. */
struct cdc_codec;
cdc_printer *cdc_printer_open(cdc_registry *registry, const struct cdc_codec *codec);
void cdc_printer_close(cdc_printer *printer); /* accepts NULL */

/* Appends one JSON value on one line. Bytes in no known form become a string. Fails only when a schema
 * cannot be fetched. */
bool cdc_printer_print(cdc_printer *printer, cdc_bytes data, bool is_key, cdc_buffer *out, cdc_error *error);

/* Appends text as a quoted JSON string, with U+FFFD for what is not UTF-8. */
void cdc_json_string(cdc_buffer *out, cdc_bytes text);

#endif
