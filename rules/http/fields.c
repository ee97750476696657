/* json-c checks a text's syntax and reads each scalar. It keeps neither positions nor repeated
 * names, so the brackets of a text that it has accepted are followed here. */
#include "rules/http/fields.h"

#include <json.h>
#include <json_visit.h>
#include <stdlib.h>

#include "rules/base/ascii.h"
#include "rules/base/escape.h"
#include "rules/base/jsonc.h"
#include "rules/http/request_path.h"

/* json-c 0.14 lacks it, and then has its own words for text after the last bracket. */
#ifndef JSON_TOKENER_ALLOW_TRAILING_CHARS
#define JSON_TOKENER_ALLOW_TRAILING_CHARS 0
#endif

struct reader {
    struct fields *fields;
    struct str rest;
    struct json_tokener *tokener;
    struct error *err;
    size_t scale; /* Of the limits on brackets and commas. */
};

bool fields_add(struct fields *fields, struct member field, struct error *err)
{
    if (fields->count == FIELDS_MAX)
        return error_set(err, "it has more than %d fields", FIELDS_MAX);
    if ((fields->count & (fields->count - 1)) == 0) {
        struct member *list = reallocarray(fields->list, 2 * fields->count + 1, sizeof *list);
        if (!list)
            return error_no_memory(err);
        fields->list = list;
    }
    fields->list[fields->count++] = field;
    return true;
}

/* No text decodes to more than its own length, which is reserved, so a copy never moves. */
static struct str keep(struct reader *reader, struct str text)
{
    struct buffer *decoded = &reader->fields->decoded;
    size_t start = buffer_len(decoded);
    buffer_add(decoded, text);
    return str_skip(buffer_str(decoded), start);
}

static struct str decode_form(struct reader *reader, struct str raw)
{
    struct str copy = keep(reader, raw);
    char *text = (char *)copy.ptr;
    for (size_t i = 0; i < copy.len; i++)
        if (text[i] == '+')
            text[i] = ' ';
    return (struct str){text, request_path_decode(text, copy.len)};
}

static bool read_form(struct reader *reader)
{
    while (reader->rest.len) {
        struct str raw = str_cut(&reader->rest, '&');
        if (!raw.len)
            continue;
        struct member field = {MEMBER_TEXT, .name = decode_form(reader, str_cut(&raw, '='))};
        field.text = decode_form(reader, raw);
        field.raw = raw;
        if (!fields_add(reader->fields, field, reader->err))
            return false;
    }
    return true;
}

static int wipe_string(struct json_object *value, int flags, struct json_object *parent,
                       const char *name, size_t *index, void *context)
{
    (void)flags, (void)parent, (void)name, (void)index, (void)context;
    if (json_object_is_type(value, json_type_string))
        explicit_bzero((char *)json_object_get_string(value),
                       (size_t)json_object_get_string_len(value));
    return JSON_C_VISIT_RETURN_CONTINUE;
}

static void discard(struct json_object *value)
{
    json_c_visit(value, 0, wipe_string, NULL);
    json_object_put(value);
}

/* Reads a value from the next `len` bytes. The caller discards it; it is NULL for JSON's null. */
static bool parse(struct reader *reader, size_t len, int flags, struct json_object **value)
{
    struct json_tokener *tokener = reader->tokener;
    json_tokener_reset(tokener);
    json_tokener_set_flags(tokener, flags);
    *value = json_tokener_parse_ex(tokener, reader->rest.ptr, (int)len);
    reader->rest = str_skip(reader->rest, json_tokener_get_parse_end(tokener));
    if (json_tokener_get_error(tokener) == json_tokener_continue) /* A number may yet go on. */
        *value = json_tokener_parse_ex(tokener, " ", 1);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    if (failure == json_tokener_continue)
        failure = json_tokener_error_parse_eof;
    return failure == json_tokener_success ||
           error_set(reader->err, "not valid JSON: %s", json_tokener_error_desc(failure));
}

/* Returns the next character that is neither a comment nor in `set`; NUL at the end. */
static char skip(struct reader *reader, const char *set, bool comments)
{
    while (reader->rest.len) {
        char c = reader->rest.ptr[0];
        if (comments && c == '/' && jsonc_is_comment(jsonc_piece(reader->rest))) {
            reader->rest = str_skip(reader->rest, jsonc_piece(reader->rest).len);
        } else if (c && strchr(set, c)) {
            reader->rest = str_skip(reader->rest, 1);
        } else {
            return c;
        }
    }
    return '\0';
}

static char skip_to_value(struct reader *reader)
{
    return skip(reader, " \t\r\n,:", true);
}

/* json-c 0.14 refuses whatever follows a value that it reads strictly, so it is given no more. */
static size_t scalar_length(struct str text)
{
    if (!str_starts_with(text, STR("\"")))
        return str_until(text, " \t\r\n,:]}/").len;
    size_t end = 1;
    while (end < text.len && text.ptr[end] != '"')
        end += text.ptr[end] == '\\' ? 2 : 1;
    return str_take(text, end + 1).len;
}

/* Strictly in either syntax: json-c would else take in a comment that follows, and 'quotes'. */
static bool read_scalar(struct reader *reader, struct member *field)
{
    struct json_object *value = NULL;
    if (!parse(reader, scalar_length(reader->rest), JSON_TOKENER_STRICT, &value))
        return false;
    enum json_type type = json_object_get_type(value);
    field->kind = type == json_type_string    ? MEMBER_TEXT
                  : type == json_type_boolean ? MEMBER_BOOLEAN
                  : type == json_type_null    ? MEMBER_NULL
                                              : MEMBER_NUMBER;
    if (type == json_type_string)
        field->text = keep(reader, (struct str){json_object_get_string(value),
                                                (size_t)json_object_get_string_len(value)});
    discard(value);
    return true;
}

static bool skip_container(struct reader *reader)
{
    size_t depth = 0;
    do {
        char c = skip_to_value(reader);
        if (c && strchr("{[]}", c)) {
            depth = c == '{' || c == '[' ? depth + 1 : depth - 1;
            reader->rest = str_skip(reader->rest, 1);
        } else if (!read_scalar(reader, &(struct member){0})) {
            return false;
        }
    } while (depth);
    return true;
}

static bool read_value(struct reader *reader, struct member *field)
{
    char first = skip_to_value(reader);
    struct str start = reader->rest;
    field->kind = first == '{' ? MEMBER_OBJECT : MEMBER_ARRAY;
    if (!(first == '{' || first == '[' ? skip_container(reader) : read_scalar(reader, field)))
        return false;
    field->raw = str_trim(str_take(start, start.len - reader->rest.len));
    return true;
}

static bool read_members(struct reader *reader)
{
    reader->fields->is_array = reader->rest.ptr[0] == '[';
    reader->rest = str_skip(reader->rest, 1);
    for (char c; (c = skip_to_value(reader)) != '}' && c != ']';) {
        struct member name = {0}, field = {0};
        if ((!reader->fields->is_array && !read_scalar(reader, &name)) ||
            !read_value(reader, &field))
            return false;
        field.name = name.text;
        if (!fields_add(reader->fields, field, reader->err))
            return false;
    }
    return true;
}

static bool check_container(struct reader *reader, int flags)
{
    struct json_object *whole = NULL;
    bool ok = parse(reader, reader->rest.len, JSON_TOKENER_VALIDATE_UTF8 | flags, &whole);
    discard(whole);
    return ok;
}

/* json-c gets a copy without the comments. It lies in `decoded`, which has room and is wiped. */
static bool check_commented_container(struct reader *reader)
{
    struct reader copy = *reader;
    struct buffer *room = &reader->fields->decoded;
    if (!skip_container(reader))
        return false;
    buffer_consume(room, SIZE_MAX);
    buffer_add_secret(room, str_take(copy.rest, copy.rest.len - reader->rest.len));
    copy.rest = buffer_str(room);
    (void)jsonc_blank_comments((char *)copy.rest.ptr, copy.rest.len);
    return check_container(&copy, 0);
}

/* Leaves the reader at the opening bracket. */
static bool check_syntax(struct reader *reader, bool comments)
{
    char first = skip(reader, " \t\r\n", comments);
    if (first != '{' && first != '[')
        return error_set(reader->err, "not a JSON object or array");
    struct str start = reader->rest;
    size_t containers = 0, commas = 0;
    for (size_t i = 0; i < start.len; i++) {
        containers += start.ptr[i] == '{' || start.ptr[i] == '[';
        commas += start.ptr[i] == ',';
    }
    if (containers > reader->scale * FIELDS_CONTAINERS_MAX ||
        commas > reader->scale * FIELDS_COMMAS_MAX)
        return error_set(reader->err, "it has more than %zu opening brackets or %zu commas",
                         reader->scale * FIELDS_CONTAINERS_MAX, reader->scale * FIELDS_COMMAS_MAX);
    if (comments
            ? !check_commented_container(reader)
            : !check_container(reader, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS))
        return false;
    if (skip(reader, " \t\r\n", comments) || reader->rest.len)
        return error_set(reader->err, "not valid JSON: there is more after the last bracket");
    reader->rest = start;
    return true;
}

static bool read_json(struct reader *reader, bool comments)
{
    reader->rest = str_without_bom(reader->rest);
    reader->tokener = json_tokener_new_ex(FIELDS_DEPTH_MAX);
    if (!reader->tokener)
        return error_no_memory(reader->err);
    /* The tokener's own buffer sees every string. At its full size it leaves no copies to wipe. */
    struct printbuf *scratch = reader->tokener->pb;
    bool ok = (printbuf_memset(scratch, 0, 0, (int)reader->rest.len + 8) == 0 ||
               error_no_memory(reader->err)) &&
              check_syntax(reader, comments);
    buffer_consume(&reader->fields->decoded, SIZE_MAX);
    ok = ok && read_members(reader);
    explicit_bzero(scratch->buf, (size_t)scratch->size);
    json_tokener_free(reader->tokener);
    return ok;
}

bool fields_read(struct fields *fields, struct str text, enum fields_syntax syntax,
                 struct error *err)
{
    *fields = (struct fields){0};
    struct reader reader = {fields, text, .err = err,
                            .scale = syntax == FIELDS_JSON_LARGE ? 16 : 1};
    if (text.len > INT32_MAX / 4)
        return error_set(err, "too large to read");
    bool ok =
        (buffer_reserve(&fields->decoded, text.len) || error_no_memory(err)) &&
        (syntax == FIELDS_FORM ? read_form(&reader) : read_json(&reader, syntax != FIELDS_JSON));
    if (!ok)
        fields_free(fields);
    return ok;
}

void fields_free(struct fields *fields)
{
    free(fields->list);
    buffer_wipe(&fields->decoded);
    *fields = (struct fields){0};
}

size_t fields_count(const struct fields *fields, struct str name)
{
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++)
        count += str_eq(fields->list[i].name, name);
    return count;
}

const struct member *fields_find(const struct fields *fields, struct str name)
{
    for (size_t i = 0; i < fields->count; i++)
        if (str_eq(fields->list[i].name, name))
            return fields_count(fields, name) == 1 ? &fields->list[i] : NULL;
    return NULL;
}

void member_encode(struct buffer *out, struct str text, enum member_encoding encoding)
{
    if (encoding == MEMBER_IN_JSON || encoding == MEMBER_IN_PART) {
        (encoding == MEMBER_IN_JSON ? escape_json : buffer_add)(out, text);
        return;
    }
    for (; text.len; text = str_skip(text, 1)) {
        unsigned char c = (unsigned char)text.ptr[0];
        char escape[] = {'%', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 0xf]};
        bool is_plain =
            ascii_is_word(str_take(text, 1), encoding == MEMBER_IN_PATH ? "-._~:@" : "-._~");
        buffer_add(out, is_plain ? str_take(text, 1) : (struct str){escape, sizeof escape});
    }
}
