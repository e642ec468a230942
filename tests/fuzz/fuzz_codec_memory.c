/* Any stored memory opens a working codec, or is refused with a cause. The first byte chooses the settings.
 */
#include "../unit/codec_support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    bench b = bench_of_byte(data[0]);
    cdc_bytes row = BYTES("\x08\x01\x12\x03\x0a\x01x\x22\x06\x08\x01\x10\x02\x18\x03\x42\x02\x10\x01");
    uint64_t digest = 0;

    b.allow_key_change = true;
    cdc_buffer_append(&b.memory, data + 1, size - 1);
    if (try_describe(&b, EVERY_KIND_OF_COLUMN)) {
        cdc_codec_key(b.codec, row, (cdc_caveats){}, false, &b.out, &b.error);
        cdc_codec_digest_row(b.codec, row, (cdc_caveats){}, &digest, &b.error);
    } else if (b.error.message[0] == 0) {
        abort();
    }
    free_bench(&b);
    return 0;
}
