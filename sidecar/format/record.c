#include "format/record.h"

#include <endian.h>

/* Eight digits at once, since every record carries a position. */
static void write_hex(uint32_t value, char *out)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t digits = value;

    digits = (digits << 16 | digits) & 0x0000ffff0000ffff;
    digits = (digits << 8 | digits) & 0x00ff00ff00ff00ff;
    digits = (digits << 4 | digits) & 0x0f0f0f0f0f0f0f0f;
    uint64_t letters = (digits + 6 * ones) >> 4 & ones;
    digits = htobe64(digits + '0' * ones + letters * ('A' - '9' - 1));
    memcpy(out, &digits, sizeof digits);
}

void cdc_position_write(cdc_position position, uint8_t sub_ordinal, char out[CDC_POSITION_WIDTH])
{
    uint64_t tail = position.ordinal << 4 | (sub_ordinal & 15);

    write_hex((uint32_t)(position.commit >> 32), out);
    write_hex((uint32_t)position.commit, out + 8);
    write_hex((uint32_t)(tail >> 12), out + 16);
    write_hex((uint32_t)tail, out + 19);
}
