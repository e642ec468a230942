/* Whatever text a driver gives is refused, or becomes exactly one sound field. */
#include "base/memory.h"
#include "source/odbc/cell.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static cdc_charset *charset;
    cdc_buffer out = {};

    if (charset == nullptr)
        charset = cdc_charset_open("UTF8");
    for (Cdcproto__Kind kind = CDCPROTO__KIND__KIND_INT32; kind <= CDCPROTO__KIND__KIND_TIME; kind++)
        for (int for_key = 0; for_key <= 1; for_key++) {
            cdc_encoder encoder = {.out = &out, .charset = charset, .for_key = for_key};
            cdc_field field;

            out.size = 0;
            if (!cdc_odbc_put_value(&encoder, (cdc_place){7, for_key ? CDC_FORM_PLAIN : CDC_FORM_WRAPPED},
                                    kind, (cdc_bytes){data, size}))
                continue;
            cdc_bytes row = cdc_buffer_bytes(&out);
            if (!cdc_take_field(&row, &field) || field.number != 7 || row.size > 0)
                abort();
        }
    cdc_buffer_free(&out);
    return 0;
}
