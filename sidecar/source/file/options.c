#include "source/file/options.h"

#define OPTION(member, kind)                                                                                 \
    .key = "source." #member, .type = (kind), .offset = offsetof(cdc_file_options, member)

static const char *const record_formats[] = {"fixed", "rdw", "blocked", nullptr};
static const char *const rdw_orders[] = {"big", "little", nullptr};
static const char *const native_orders[] = {"auto", "big", "little", nullptr};
static const char *const float_formats[] = {"auto", "hex", "ieee", nullptr};
static const char *const occurs_storages[] = {"auto", "used", "maximum", nullptr};
static const char *const bad_field_policies[] = {"stop", "caveat", nullptr};

const cdc_option cdc_file_option_table[] = {
    {OPTION(copybook, CDC_OPTION_TEXT), .help = "Path of the COBOL copybook that describes the records"},
    {OPTION(record_name, CDC_OPTION_TEXT),
     .help = "Table name for the records. Unset: the name of the 01 level, or of the copybook file"},
    {OPTION(code_page, CDC_OPTION_TEXT), .fallback = "037",
     .help = "Encoding of text in record files: an IBM code page number, or a name from `iconv -l`"},
    {OPTION(record_format, CDC_OPTION_CHOICE), .fallback = "fixed", .choices = record_formats,
     .help = "Records have one length, or each has a record descriptor word, or blocks have descriptors too"},
    {OPTION(record_length, CDC_OPTION_INTEGER), .min = 0, .max = CDC_FILE_RECORD_MAX,
     .help = "Bytes in a fixed record, or at most in a variable one. Unset: the copybook's length"},
    {OPTION(rdw_order, CDC_OPTION_CHOICE), .fallback = "big", .choices = rdw_orders,
     .help =
         "A descriptor word is a big-endian length and two zeros, or two zeros and a little-endian length"},
    {OPTION(rdw_counts_itself, CDC_OPTION_BOOL), .fallback = "true",
     .help = "The length in a descriptor word includes the word's own four bytes"},
    {OPTION(native_order, CDC_OPTION_CHOICE), .fallback = "auto", .choices = native_orders,
     .help = "Byte order of COMP-5 and IEEE floats. auto: big for an EBCDIC code page, else little"},
    {OPTION(floats, CDC_OPTION_CHOICE), .fallback = "auto", .choices = float_formats,
     .help = "Format of COMP-1 and COMP-2. auto: hex for an EBCDIC code page, else ieee"},
    {OPTION(occurs_storage, CDC_OPTION_CHOICE), .fallback = "auto", .choices = occurs_storages,
     .help = "Whether OCCURS DEPENDING ON stores the used elements or the maximum. auto: stop if in doubt"},
    {OPTION(variants, CDC_OPTION_MAP),
     .help =
         "For an item that shares its bytes through REDEFINES, when it is live: `FIELD = a, b`, the name of "
         "an 88 level, or `never`"},
    {OPTION(field_types, CDC_OPTION_MAP),
     .help = "Copybook fields to publish as `bytes`, `text`, `date`, `time` or `timestamp`"},
    {OPTION(trim, CDC_OPTION_BOOL), .fallback = "true",
     .help = "Remove trailing spaces and low-values from a record's text fields"},
    {OPTION(bad_fields, CDC_OPTION_CHOICE), .fallback = "stop", .choices = bad_field_policies,
     .help = "Stop at a record's invalid field, or publish it as NULL with its bytes in a caveat"},
    {OPTION(files, CDC_OPTION_LIST),
     .help = "Patterns of the names to read in a folder. Unset: all but hidden and temporary files"},
    {OPTION(settle_ms, CDC_OPTION_INTEGER), .fallback = "1000", .min = 20, .max = 86400000,
     .help = "How long a record file must stay unchanged before it is read"},
    {},
};
