/* Any bytes are safe as a topic's record and as a source's row, and what `tail` prints is JSON. The first
 * byte chooses the settings. */
#include <jansson.h>

#include "../unit/codec_support.h"
#include "format/printer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bench benches[256];

    if (size == 0)
        return 0;

    bench *b = &benches[data[0]];
    cdc_bytes input = {data + 1, size - 1};
    cdc_summary summary;

    if (b->codec == nullptr) {
        *b = bench_of_byte(data[0]);
        if (!try_describe(b, EVERY_KIND_OF_COLUMN))
            abort();
    }
    cdc_codec_summarize(b->codec, input, &summary, &b->error);
    cdc_codec_key(b->codec, input, (cdc_caveats){}, false, &b->out, &b->error);
    cdc_codec_value(b->codec, &(cdc_record){.before = &input, .after = &input, .old_key = &input}, &b->out,
                    &b->error);

    cdc_printer *printer = cdc_printer_open(nullptr, b->codec);
    b->out.size = 0;
    cdc_printer_print(printer, input, false, &b->out, &b->error);
    cdc_printer_close(printer);
    json_t *printed = json_loadb((const char *)b->out.data, b->out.size,
                                 JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, nullptr);
    if (printed == nullptr || memchr(b->out.data, '\n', b->out.size) != nullptr)
        abort();
    json_decref(printed);
    b->out.size = 0;
    return 0;
}
