/* proto_print.c - writes a tree as a self-contained .proto file, with no comments: some registries keep them
 * and some do not, and Kafka Connect finds a schema by its reprinted text. */
#include "base/memory.h"
#include "schema/annotations.h"
#include "schema/names.h"

const cdc_dialect cdc_dialect_protobuf = {.name = "PROTOBUF",
                                          .numbered = true,
                                          .identifiers = true,
                                          .print = cdc_proto_print,
                                          .parse = cdc_proto_parse};

const char *const cdc_proto_imports[CDC_IMPORT_COUNT] = {"\"google/protobuf/timestamp.proto\"",
                                                         "\"google/protobuf/wrappers.proto\"",
                                                         "\"google/type/date.proto\""};

const char *cdc_proto_type_name(uint32_t type, bool wrapped)
{
    static const char *const wrappers[] = {"google.protobuf.Int32Value", "google.protobuf.Int64Value",
                                           "google.protobuf.FloatValue", "google.protobuf.DoubleValue",
                                           "google.protobuf.BoolValue",  "google.protobuf.BytesValue",
                                           "google.protobuf.StringValue"};

    if (cdc_type_is_scalar(type))
        return wrapped ? wrappers[type] : cdc_type_names[type];
    return type == CDC_TYPE_DATE ? "google.type.Date" : "google.protobuf.Timestamp";
}

static bool is_imported(const cdc_annotations *annotations, const char *path)
{
    for (size_t i = 0; i < annotations->n_imports; i++)
        if (strstr(annotations->imports[i], path) != nullptr)
            return true;
    return false;
}

/* The imports that the fields' types need, in sorted order; then any others that the subject has. */
static void print_imports(const cdc_tree *tree, cdc_buffer *out)
{
    const cdc_annotations *annotations = cdc_annotations_get(tree->annotations);
    bool is_needed[CDC_IMPORT_COUNT] = {};
    size_t import_count = 0;

    for (size_t m = 0; m < tree->n_messages; m++) {
        for (size_t i = 0; i < tree->messages[m]->n_fields; i++) {
            const cdc_tree_field *field = tree->messages[m]->fields[i];

            is_needed[CDC_IMPORT_TIMESTAMP] |= field->type == CDC_TYPE_TIMESTAMP;
            is_needed[CDC_IMPORT_WRAPPERS] |= field->wrapped;
            is_needed[CDC_IMPORT_DATE] |= field->type == CDC_TYPE_DATE;
        }
    }
    for (size_t i = 0; i < CDC_IMPORT_COUNT; i++)
        if (is_needed[i] && !is_imported(annotations, cdc_proto_imports[i]))
            cdc_buffer_format(out, "%simport %s;\n", import_count++ == 0 ? "\n" : "", cdc_proto_imports[i]);
    for (size_t i = 0; i < annotations->n_imports; i++)
        cdc_buffer_format(out, "%simport %s;\n", import_count++ == 0 ? "\n" : "", annotations->imports[i]);
}

/* protoc wants JSON names distinct, and takes one in brackets for an extension's. */
static bool json_name_needs_number(const cdc_tree_message *message, const cdc_tree_field *field)
{
    if (strchr(field->column, '#') != nullptr || field->column[0] == '[')
        return true;
    for (size_t i = 0; i < message->n_fields; i++) {
        const cdc_tree_field *other = message->fields[i];

        if (other != field && (cdc_names_fold_together(other->name, field->column) ||
                               (other->number < field->number && strcmp(other->column, field->column) == 0)))
            return true;
    }
    return false;
}

static void print_escaped(const char *text, cdc_buffer *out)
{
    for (const unsigned char *at = (const unsigned char *)text; *at != 0; at++) {
        if (*at == '"' || *at == '\\')
            cdc_buffer_format(out, "\\%c", *at);
        else if (*at < 0x20 || *at == 0x7f)
            cdc_buffer_format(out, "\\x%02x", *at);
        else
            cdc_buffer_append_byte(out, *at);
    }
}

static void print_option_start(const char *text, size_t *option_count, cdc_buffer *out)
{
    cdc_buffer_format(out, "%s%s", (*option_count)++ == 0 ? " [" : ", ", text);
}

static void print_options(const cdc_tree_message *message, const cdc_tree_field *field, cdc_buffer *out)
{
    const cdc_annotations *annotations = cdc_annotations_get(field->annotations);
    size_t option_count = 0;

    if (field->deprecated)
        print_option_start("deprecated = true", &option_count, out);
    if (!cdc_name_implies_column(field)) {
        print_option_start("json_name = \"", &option_count, out);
        print_escaped(field->column, out);
        if (json_name_needs_number(message, field))
            cdc_buffer_format(out, "#%u", field->number);
        cdc_buffer_append_byte(out, '"');
    }
    for (size_t i = 0; i < annotations->n_options; i++)
        print_option_start(annotations->options[i], &option_count, out);
    if (option_count > 0)
        cdc_buffer_append_byte(out, ']');
}

static void print_reserved(const cdc_tree_message *message, cdc_buffer *out)
{
    for (size_t i = 0; i + 1 < message->n_reserved; i += 2) {
        cdc_buffer_format(out, "  reserved %u", message->reserved[i]);
        if (message->reserved[i + 1] != message->reserved[i])
            cdc_buffer_format(out, " to %u", message->reserved[i + 1]);
        cdc_buffer_append_text(out, ";\n");
    }
    for (size_t i = 0; i < message->n_reserved_names; i++) {
        cdc_buffer_append_text(out, "  reserved \"");
        print_escaped(message->reserved_names[i], out);
        cdc_buffer_append_text(out, "\";\n");
    }
}

static void print_option_statements(const cdc_annotations *annotations, const char *indentation,
                                    cdc_buffer *out)
{
    for (size_t i = 0; i < annotations->n_options; i++)
        cdc_buffer_format(out, "%soption %s;\n", indentation, annotations->options[i]);
}

static void print_file_options(const cdc_annotations *annotations, cdc_buffer *out)
{
    bool is_overridden = false;

    for (size_t i = 0; i < annotations->n_options; i++)
        is_overridden |=
            strncmp(annotations->options[i], CDC_PROTO_FILE_OPTION, strlen(CDC_PROTO_FILE_OPTION)) == 0;
    cdc_buffer_append_text(out, is_overridden ? "\n" : "\noption " CDC_PROTO_FILE_OPTION " = true;\n");
    print_option_statements(annotations, "", out);
}

static void print_message(const cdc_tree *tree, const cdc_tree_message *message, cdc_buffer *out)
{
    cdc_buffer_format(out, "\nmessage %s {\n", message->name);
    print_option_statements(cdc_annotations_get(message->annotations), "  ", out);
    print_reserved(message, out);
    for (size_t i = 0; i < message->n_fields; i++) {
        const cdc_tree_field *field = message->fields[i];
        const char *label = field->optional ? "optional " : "";

        if (cdc_tree_reserves(message, field->number))
            continue;
        cdc_buffer_format(out, "  %s%s %s = %u", field->repeated ? "repeated " : label,
                          field->type == CDC_TYPE_MESSAGE ? tree->messages[field->message]->name
                                                          : cdc_proto_type_name(field->type, field->wrapped),
                          field->name, field->number);
        print_options(message, field, out);
        cdc_buffer_append_text(out, ";\n");
    }
    cdc_buffer_append_text(out, "}\n");
}

void cdc_proto_print(const cdc_tree *tree, cdc_buffer *out)
{
    cdc_buffer_append_text(out, "syntax = \"proto3\";\n");
    if (tree->package[0] != 0)
        cdc_buffer_format(out, "package %s;\n", tree->package);
    print_imports(tree, out);
    print_file_options(cdc_annotations_get(tree->annotations), out);
    for (size_t i = 0; i < tree->n_messages; i++)
        print_message(tree, tree->messages[i], out);
}
