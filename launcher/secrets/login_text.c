#include "launcher/secrets/login_text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "launcher/secrets/value.h"

/* Seconds since 1970 stay below the first until the year 5138, and milliseconds passed it in 1973.
 * The second is the end of the year 9999. */
static const uint64_t milliseconds_min = 100000000000, seconds_max = 253402300799;

enum { TIME_LEN = sizeof "1970-01-01T00:00:00" - 1, EXPIRY_ROOM = 64 };

/* NOLINTNEXTLINE(misc-no-recursion): bounded by FIELDS_DEPTH_MAX. */
static bool add_members(struct login_text *text, const struct fields *members,
                        const struct login_node *parent, struct login_node ***end,
                        struct error *err)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct member *member = &members->list[i];
        struct login_node *node = arena_alloc(&text->arena, sizeof *node);
        if (!node)
            return error_no_memory(err);
        *node = (struct login_node){member, .parent = parent};
        **end = node;
        *end = &node->next;
        if ((member->kind == MEMBER_OBJECT || member->kind == MEMBER_ARRAY) &&
            !(fields_read(&node->members, member->raw, FIELDS_JSON_WITH_COMMENTS, err) &&
              add_members(text, &node->members, node, end, err)))
            return false;
    }
    return true;
}

bool login_text_read(struct login_text *text, struct str whole, struct error *err)
{
    *text = (struct login_text){.whole = whole};
    struct login_node **end = &text->first;
    if (str_find_char(whole, '\0') < whole.len)
        return error_set(err, "not JSON in UTF-8: it holds NUL bytes, as UTF-16 does");
    return fields_read(&text->top, whole, FIELDS_JSON_WITH_COMMENTS, err) &&
           add_members(text, &text->top, NULL, &end, err);
}

void login_text_free(struct login_text *text)
{
    for (struct login_node *node = text->first; node; node = node->next)
        fields_free(&node->members);
    fields_free(&text->top);
    arena_free(&text->arena);
    text->first = NULL;
}

bool login_text_matches(const struct login_node *node, const char *field)
{
    struct str rest = str_from(field);
    for (; node && rest.len; node = node->parent) {
        const char *dot = memrchr(rest.ptr, '.', rest.len);
        struct str key = dot ? str_skip(rest, (size_t)(dot + 1 - rest.ptr)) : rest;
        if (!str_eq(key, STR("*")) && !str_eq(key, node->member->name))
            return false;
        rest.len -= key.len + (dot != NULL);
    }
    return !node && !rest.len;
}

struct str login_node_token(const struct login_node *node)
{
    return node ? node->member->text : (struct str){0};
}

/* What holds the access token and, by the keys that the two begin with, `field` too; or NULL. */
static const struct login_node *find_holder(const struct login_node *access,
                                            const char *access_field, const char *field)
{
    const char *rest = access_field;
    for (size_t i = 0; field[i] && field[i] == access_field[i]; i++)
        if (field[i] == '.')
            rest = access_field + i + 1;
    for (const char *dot = rest; dot; dot = strchr(dot + 1, '.'))
        access = access ? access->parent : NULL;
    return access;
}

static bool is_within(const struct login_node *node, const struct login_node *holder)
{
    while (node && node != holder)
        node = node->parent;
    return node == holder;
}

static bool is_repeated(const struct login_text *text, const struct login_node *node)
{
    for (; node; node = node->parent) {
        const struct fields *siblings = node->parent ? &node->parent->members : &text->top;
        if (!siblings->is_array && fields_count(siblings, node->member->name) > 1)
            return true;
    }
    return false;
}

bool login_text_find(const struct login_text *text, const char *const fields[LOGIN_FIELD_COUNT],
                     const struct login_node *found[LOGIN_FIELD_COUNT], struct error *err)
{
    for (size_t i = 0; i < LOGIN_FIELD_COUNT; i++)
        found[i] = NULL;
    for (size_t i = 0; i < LOGIN_FIELD_COUNT; i++) {
        const struct login_node *holder =
            i && fields[i] && found[LOGIN_ACCESS]
                ? find_holder(found[LOGIN_ACCESS], fields[LOGIN_ACCESS], fields[i])
                : NULL;
        for (const struct login_node *node = text->first; node && !found[i]; node = node->next) {
            enum member_kind kind = node->member->kind;
            bool fits =
                kind == MEMBER_TEXT || kind == (i == LOGIN_EXPIRY ? MEMBER_NUMBER : MEMBER_NULL);
            for (size_t j = 0; j < i; j++)
                fits &= node != found[j];
            if (fits && login_text_matches(node, fields[i]) && is_within(node, holder))
                found[i] = node;
        }
        if (is_repeated(text, found[i]))
            return error_set(err, "a key of %s is there twice", fields[i]);
    }
    return true;
}

bool login_text_is_time(struct str value)
{
    char text[EXPIRY_ROOM];
    return value.len < sizeof text && snprintf(text, sizeof text, "%.*s", STR_ARG(value)) > 0 &&
           fnmatch("[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9][Tt ][0-2][0-9]:[0-5][0-9]:[0-6][0-9]"
                   "?(.+([0-9]))?([Zz]|[-+][0-2][0-9]:[0-5][0-9])",
                   text, FNM_EXTMATCH) == 0;
}

/* `text` follows the whole seconds. Returns the fraction that it begins with, if any, as zeros. */
static struct str zero_fraction(struct str text)
{
    return str_take(STR(".000000000"), str_until(text, "Zz+-").len);
}

/* Writes the time in the form that the old value has. One whose form is unknown stays. A number too
 * small to tell is taken for seconds: if that is wrong, the tool only refreshes early. */
static void add_expiry(struct buffer *out, const struct member *old, uint64_t seconds)
{
    const char *quote = old->kind == MEMBER_TEXT ? "\"" : "";
    struct str value = *quote ? old->text : old->raw, whole = str_until(value, ".");
    uint64_t number = 0;
    struct tm parts;
    if (login_text_is_time(value) && gmtime_r(&(time_t){(time_t)seconds}, &parts)) {
        struct str rest = str_skip(value, TIME_LEN);
        struct str zone = str_skip(rest, str_until(rest, "Zz+-").len);
        buffer_printf(out, "\"%04d-%02d-%02d%c%02d:%02d:%02d%.*s%.*s\"", parts.tm_year + 1900,
                      parts.tm_mon + 1, parts.tm_mday, value.ptr[sizeof "1970-01-01" - 1],
                      parts.tm_hour, parts.tm_min, parts.tm_sec, STR_ARG(zero_fraction(rest)),
                      STR_ARG(zone.len > 1 ? STR("+00:00") : zone));
    } else if (str_to_number(whole, UINT64_MAX, &number) &&
               str_until(value, "eE").len == value.len) {
        buffer_printf(out, "%s%" PRIu64 "%s%.*s%s", quote, seconds,
                      number >= milliseconds_min ? "000" : "",
                      STR_ARG(zero_fraction(str_skip(value, whole.len))), quote);
    } else {
        buffer_add(out, old->raw);
    }
}

static bool reserve(const struct login_update *update, struct buffer *record)
{
    size_t room = member_encoded_max(update->spent.len) + EXPIRY_ROOM;
    for (size_t i = 0; i < LOGIN_FIELD_COUNT; i++)
        room += member_encoded_max(str_from(update->fields[i]).len + EXPIRY_ROOM +
                                   (i < LOGIN_TOKEN_COUNT ? update->tokens[i].len : 0));
    return buffer_reserve(record, room);
}

bool login_record_reserve(const char *const fields[LOGIN_FIELD_COUNT], struct buffer *record)
{
    struct login_update longest = {.spent.len = SECRET_VALUE_MAX};
    memcpy((void *)longest.fields, (const void *)fields, sizeof longest.fields);
    for (size_t i = 0; i < LOGIN_TOKEN_COUNT; i++)
        longest.tokens[i].len = SECRET_VALUE_MAX;
    return reserve(&longest, record);
}

/* A record is {"spent": TOKEN, FIELD: {"at": KEYS, "value": TEXT}, ...} for each of `fields`.
 * Making it must not allocate beyond what login_record_reserve took, as buffer_printf would. */
bool login_record_make(const struct login_update *update, struct buffer *record)
{
    char expiry[EXPIRY_ROOM] = "";
    if (!reserve(update, record))
        return false;
    if (update->expires_at)
        (void)snprintf(expiry, sizeof expiry, "%" PRIu64, update->expires_at);
    buffer_add(record, STR("{\"spent\": "));
    member_encode(record, update->spent, MEMBER_IN_JSON);
    for (size_t i = 0; i < LOGIN_FIELD_COUNT; i++) {
        if (!update->fields[i])
            continue;
        buffer_add(record, STR(", \""));
        buffer_add(record, str_from(login_field_names[i]));
        buffer_add(record, STR("\": {\"at\": "));
        member_encode(record, str_from(update->fields[i]), MEMBER_IN_JSON);
        buffer_add(record, STR(", \"value\": "));
        member_encode(record, i < LOGIN_TOKEN_COUNT ? update->tokens[i] : str_from(expiry),
                      MEMBER_IN_JSON);
        buffer_add_char(record, '}');
    }
    buffer_add(record, STR("}\n"));
    return !record->failed;
}

/* `update` points into `text`, which the caller frees either way. */
static bool read_record(struct login_text *text, struct str record, struct login_update *update,
                        struct error *err)
{
    *update = (struct login_update){0};
    if (!login_text_read(text, str_take(record, str_find_char(record, '\0')), err))
        return false;
    for (const struct login_node *node = text->first; node; node = node->next) {
        if (login_text_matches(node, "spent"))
            update->spent = node->member->text;
        const struct member *at = fields_find(&node->members, STR("at")),
                            *value = fields_find(&node->members, STR("value"));
        for (size_t i = 0; at && value && i < LOGIN_FIELD_COUNT; i++) {
            if (!login_text_matches(node, login_field_names[i]))
                continue;
            update->fields[i] = arena_copy(&text->arena, at->text);
            if (i < LOGIN_TOKEN_COUNT)
                update->tokens[i] = value->text;
            else if (!str_to_number(value->text, seconds_max, &update->expires_at))
                update->expires_at = 0;
        }
    }
    if (text->arena.failed)
        return error_no_memory(err);
    return (update->spent.len && update->fields[LOGIN_ACCESS] && update->fields[LOGIN_REFRESH]) ||
           error_set(err, "it is incomplete");
}

bool login_record_is_whole(struct str record)
{
    struct login_text text;
    struct login_update update;
    struct error why;
    bool is_whole = read_record(&text, record, &update, &why) || value_lacked_memory(&why);
    login_text_free(&text);
    return is_whole;
}

static void splice(const struct login_text *text, const struct login_node *const *found,
                   const struct login_update *update, struct buffer *out)
{
    struct str rest = text->whole;
    for (const struct login_node *node = text->first; node; node = node->next)
        for (size_t i = 0; i < LOGIN_FIELD_COUNT; i++) {
            if (node != found[i] ||
                !(i < LOGIN_TOKEN_COUNT ? update->tokens[i].len : update->expires_at))
                continue;
            size_t before = (size_t)(node->member->raw.ptr - rest.ptr);
            buffer_add(out, str_take(rest, before));
            if (i < LOGIN_TOKEN_COUNT)
                member_encode(out, update->tokens[i], MEMBER_IN_JSON);
            else
                add_expiry(out, node->member, update->expires_at);
            rest = str_skip(rest, before + node->member->raw.len);
        }
    buffer_add(out, rest);
}

enum login_splice login_text_splice(struct str whole, struct str record, struct buffer *out,
                                    struct error *err)
{
    struct login_text text = {0}, parsed;
    struct login_update update;
    const struct login_node *found[LOGIN_FIELD_COUNT];
    enum login_splice result = LOGIN_UNREADABLE;
    if (!read_record(&parsed, record, &update, err)) {
        error_prefix(err, "the record of a refresh cannot be read");
    } else if (login_text_read(&text, whole, err) &&
               login_text_find(&text, update.fields, found, err)) {
        result = str_eq(login_node_token(found[LOGIN_REFRESH]), update.spent) ? LOGIN_SPLICED
                                                                              : LOGIN_SUPERSEDED;
    }
    if (result == LOGIN_SPLICED &&
        buffer_reserve(out, whole.len + member_encoded_max(record.len) + EXPIRY_ROOM))
        splice(&text, found, &update, out);
    if (out->failed) {
        error_no_memory(err);
        result = LOGIN_UNREADABLE;
    }
    login_text_free(&text);
    login_text_free(&parsed);
    return result;
}
