/* JSON to a tree. json-c checks the syntax and reads each value, but keeps neither lines nor
 * repeated keys, so the brackets of a text that it has accepted are followed here. */
#include "rules/load/node.h"

#include <iconv.h>
#include <json.h>

#include "rules/base/buffer.h"
#include "rules/base/jsonc.h"

struct reader {
    struct str rest; /* Its comments are blanked, and a NUL follows it. */
    unsigned line;
    struct json_tokener *tokener;
    struct arena *arena;
    struct error *err;
};

bool node_is_json(const char *name, struct str text)
{
    struct str extension = str_from(strrchr(name, '.'));
    text = str_trim(str_without_bom(text));
    return str_eq_nocase(extension, STR(".json")) || str_eq_nocase(extension, STR(".jsonc")) ||
           str_starts_with(text, STR("/")) ||
           (str_starts_with(text, STR("{")) &&
            (str_contains(text, STR("\"sandbox")) || str_contains(text, STR("\"chat.agent."))));
}

static void advance(struct reader *reader, size_t count)
{
    for (size_t i = 0; i < count && i < reader->rest.len; i++)
        reader->line += reader->rest.ptr[i] == '\n';
    reader->rest = str_skip(reader->rest, count);
}

/* Returns the next character that is no space or separator; NUL at the end. */
static char skip_filler(struct reader *reader)
{
    advance(reader, strspn(reader->rest.ptr, " \t\r\n\v\f,:"));
    return *reader->rest.ptr;
}

/* The caller puts the value, which is NULL for JSON's null. */
static bool parse(struct reader *reader, struct json_object **value)
{
    json_tokener_reset(reader->tokener);
    json_tokener_set_flags(reader->tokener, JSON_TOKENER_VALIDATE_UTF8);
    *value = json_tokener_parse_ex(reader->tokener, reader->rest.ptr, (int)reader->rest.len + 1);
    enum json_tokener_error failure = json_tokener_get_error(reader->tokener);
    advance(reader, json_tokener_get_parse_end(reader->tokener));
    if (failure == json_tokener_error_depth)
        return error_set(reader->err, "nested more than %d deep", NODE_DEPTH_MAX);
    return failure == json_tokener_success ||
           error_set(reader->err, "not valid JSON: %s", json_tokener_error_desc(failure));
}

static bool read_scalar(struct reader *reader, struct node *node)
{
    struct json_object *value = NULL;
    if (!parse(reader, &value))
        return false;
    struct str text = str_from(json_object_get_string(value));
    bool holds_nul = (size_t)json_object_get_string_len(value) > text.len;
    node->kind = value ? NODE_TEXT : NODE_NULL;
    node->text = (struct str){arena_copy(reader->arena, text), text.len};
    json_object_put(value);
    if (holds_nul)
        return error_set(reader->err, "a value holds a NUL character");
    return node->text.ptr || error_no_memory(reader->err);
}

static const struct node *read_value(struct reader *reader, unsigned depth);

static bool read_entries(struct reader *reader, struct node *node, unsigned depth)
{
    if (depth == NODE_DEPTH_MAX)
        return error_set(reader->err, "nested more than %d deep", NODE_DEPTH_MAX);
    advance(reader, 1);
    while (!strchr("]}", skip_filler(reader))) {
        struct node_entry entry = {0};
        if ((node->kind == NODE_MAP && !(entry.key = read_value(reader, depth + 1))) ||
            !(entry.value = read_value(reader, depth + 1)))
            return false;
        if (!ARENA_APPEND(reader->arena, node->entries, node->count, entry))
            return error_no_memory(reader->err);
    }
    advance(reader, 1);
    return true;
}

static const struct node *read_value(struct reader *reader, unsigned depth)
{
    char first = skip_filler(reader);
    struct node *node = arena_alloc(reader->arena, sizeof *node);
    if (!node) {
        error_no_memory(reader->err);
        return NULL;
    }
    *node = (struct node){first == '{' ? NODE_MAP : NODE_LIST, .line = reader->line};
    bool is_read = first == '{' || first == '[' ? read_entries(reader, node, depth)
                                                : read_scalar(reader, node);
    return is_read ? node : NULL;
}

static bool check_syntax(struct reader *reader)
{
    size_t commas = 0;
    for (size_t i = 0; i < reader->rest.len; i++)
        commas += reader->rest.ptr[i] == ',';
    if (commas > NODE_COUNT_MAX)
        return error_set(reader->err, "more than %d values", NODE_COUNT_MAX);
    struct reader start = *reader;
    struct json_object *whole = NULL;
    if (skip_filler(reader) && !parse(reader, &whole))
        return false;
    json_object_put(whole);
    if (skip_filler(reader) || reader->rest.len)
        return error_set(reader->err, "not valid JSON: there is more after the last bracket");
    *reader = start;
    return true;
}

static bool add_as_utf8(struct buffer *out, struct str text, struct error *err)
{
    if (!str_starts_with(text, STR("\xff\xfe")) && !str_starts_with(text, STR("\xfe\xff"))) {
        buffer_add(out, str_without_bom(text));
        return true;
    }
    size_t size = text.len * 2, left = size;
    char *from = (char *)text.ptr, *to = buffer_reserve(out, size);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_system(err, "cannot read UTF-16");
    bool ok = (to && iconv(converter, &from, &text.len, &to, &left) != (size_t)-1) ||
              error_system(err, "cannot read it as UTF-16");
    iconv_close(converter);
    buffer_commit(out, size - left);
    return ok;
}

const struct node *node_from_json(struct str text, struct arena *arena, struct error *err)
{
    static const struct node empty = {.kind = NODE_NULL, .line = 1};
    struct buffer utf8 = {0};
    const struct node *root = NULL;
    struct reader reader = {
        .line = 1, .tokener = json_tokener_new_ex(NODE_DEPTH_MAX), .arena = arena, .err = err};
    if (add_as_utf8(&utf8, text, err) &&
        ((buffer_cstr(&utf8) && reader.tokener) || error_no_memory(err))) {
        reader.rest = buffer_str(&utf8);
        bool comments_end = jsonc_blank_comments((char *)reader.rest.ptr, reader.rest.len);
        if (!comments_end && !str_trim(reader.rest).len)
            error_set(err, "a comment has no */, and so takes in the whole file");
        else if (check_syntax(&reader))
            root = skip_filler(&reader) ? read_value(&reader, 0) : &empty;
        if (!root)
            error_prefix(err, "line %u", reader.line);
    }
    if (reader.tokener)
        json_tokener_free(reader.tokener);
    buffer_free(&utf8);
    return root;
}
