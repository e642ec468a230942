/* Runs the sidecar's readers of values for test_values.py. Its argument is the database's encoding.
 * Each line in:  a Column message in hex, its typmod, its delimiter, and a letter with a value in hex:
 *                "t" for text, "b" for binary, or "s" for a column's name.
 * Each line out: that Column with its type described, the field, and its caveats, in hex. For "s", the SQL
 * that selects the column in binary stands for the field. */
#include <stdio.h>

#include "base/memory.h"
#include "source/postgres/binary_row.h"

static cdc_bytes from_hex(char *digits)
{
    size_t size = strlen(digits) / 2;

    for (size_t i = 0; i < size; i++)
        digits[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, nullptr, 16);
    return (cdc_bytes){(const uint8_t *)digits, size};
}

static void print_hex(cdc_buffer *bytes, char after)
{
    for (size_t i = 0; i < bytes->size; i++)
        printf("%02x", bytes->data[i]);
    putchar(after);
    cdc_buffer_free(bytes);
}

static bool encode_line(cdc_pg_text *reader, char *line, cdc_error *error)
{
    cdc_bytes packed = from_hex(strtok(line, " "));
    cdc_column *column = cdcproto__column__unpack(nullptr, packed.size, packed.data);
    cdc_buffer described = {};
    cdc_buffer row = {};
    cdc_buffer caveats = {};

    cdc_pg_describe_type(column, (int32_t)strtol(strtok(nullptr, " "), nullptr, 10));
    char delimiter = strtok(nullptr, " ")[0];
    char *given = strtok(nullptr, "\n");
    cdc_bytes value = from_hex(given + 1);
    bool done = true;

    given[1 + value.size] = 0;
    if (given[0] == 's')
        cdc_pg_binary_select(column, given + 1, "", &row);
    else if (given[0] == 'b')
        done = cdc_pg_binary_encode(reader, column, delimiter, value, &row, &caveats, error);
    else
        done = cdc_pg_text_encode(reader, column, delimiter, value, false, &row, &caveats, error);

    described.size = cdcproto__column__pack(column, cdc_buffer_reserve(&described, packed.size + 32));
    print_hex(&described, ' ');
    print_hex(&row, ' ');
    print_hex(&caveats, '\n');
    cdcproto__column__free_unpacked(column, nullptr);
    return done;
}

int main(int count, char **arguments)
{
    cdc_error error;
    char *line = nullptr;
    size_t capacity = 0;

    if (count < 2)
        return puts(cdc_pg_pinned_settings) < 0;
    cdc_pg_text *reader = cdc_pg_text_open(arguments[1], &error);
    bool sound = reader != nullptr;

    while (sound && getline(&line, &capacity, stdin) > 0)
        sound = encode_line(reader, line, &error);
    if (!sound)
        fprintf(stderr, "%s\n", error.message);
    cdc_pg_text_close(reader);
    free(line);
    return !sound;
}
