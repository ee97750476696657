/* What must not be shown is overwritten with NULs as it is met. The text is then closed up and read
 * again, so the tree never holds any of it. */
#include "launcher/secrets/settings_text.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "launcher/secrets/dotenv_syntax.h"
#include "launcher/secrets/tokens.h"
#include "rules/base/ascii.h"
#include "rules/base/guarded.h"
#include "rules/base/jsonc.h"
#include "rules/http/fields.h"

enum { NODES_MAX = 200000, DEPTH_MAX = 64 };

enum settings_syntax settings_syntax_of(const char *path)
{
    static const char *const patterns[] = {[SETTINGS_JSON] = "*.json?(c)",
                                           [SETTINGS_TOML] = "*.toml",
                                           [SETTINGS_DOTENV] = "*.env?(.*)",
                                           [SETTINGS_PROSE] = "*.@(md|txt|" SETTINGS_SCRIPTS ")"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], basename(path), FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return (enum settings_syntax)i;
    return SETTINGS_JSON;
}

struct str settings_next_word(struct str *rest)
{
    while (rest->len && !ascii_is_word(str_take(*rest, 1), "_-"))
        *rest = str_skip(*rest, 1);
    struct str word = str_take(*rest, 0);
    while (word.len < rest->len && ascii_is_word((struct str){word.ptr + word.len, 1}, "_-."))
        word.len++;
    *rest = str_skip(*rest, word.len);
    word.len -= str_ends_with(word, STR("."));
    return word;
}

bool settings_may_hold_key(struct str text)
{
    for (struct str rest = text, word; (word = settings_next_word(&rest)).len;)
        if (tokens_is_vendors(word) || tokens_looks_random(word) || str_eq(word, STR("Bearer")))
            return true;
    return tokens_present(TOKENS_SETTINGS, text) || tokens_in_value(text);
}

struct str setting_label(const struct setting *node)
{
    while (node->parent && node->parent->kind == SETTING_ARRAY)
        node = node->parent;
    return node->name;
}

struct setting *setting_add(struct settings_text *text, struct setting *parent, struct setting node,
                            struct error *err)
{
    if (text->count++ == NODES_MAX) {
        error_set(err, "it has more than %d values", NODES_MAX);
        return NULL;
    }
    size_t depth = 0;
    for (const struct setting *above = parent; above; above = above->parent)
        depth++;
    if (depth > DEPTH_MAX) {
        error_set(err, "it is nested more than %d deep", DEPTH_MAX);
        return NULL;
    }
    struct setting *added = arena_alloc(&text->arena, sizeof node);
    if (!added) {
        error_no_memory(err);
        return NULL;
    }
    *added = node;
    added->parent = parent;
    added->previous = parent->last_child;
    parent->last_child = added;
    if (node.kind == SETTING_STRING) {
        *text->end = added;
        text->end = &added->next_string;
    }
    return added;
}

static bool setting_lists_projects(const struct settings_text *text, const struct setting *node)
{
    for (size_t i = 0; i < text->by_project.count; i++)
        if ((!node->parent || !node->parent->parent) &&
            str_eq(node->parent ? node->name : STR("."), str_from(text->by_project.items[i])))
            return true;
    return false;
}

static bool is_below(struct str path, struct str directory)
{
    return str_starts_with(path, directory) && path.len > directory.len &&
           path.ptr[directory.len] == '/';
}

/* Agents take a directory for trusted if one above it is. That is a project of its own, so nothing
 * else of its entry is shown. */
bool setting_is_foreign(const struct settings_text *text, const struct setting *node)
{
    const struct setting *member = NULL;
    for (; node->parent && !setting_lists_projects(text, node->parent); node = node->parent)
        member = node;
    if (!node->parent)
        return false;
    struct str path = node->parent->kind == SETTING_ARRAY ? node->text : node->name;
    struct str own = str_from(text->project);
    if (!path.len)
        return true;
    path.len -= str_ends_with(path, STR("/"));
    if (is_below(own, path))
        return member && !str_contains_nocase(member->name, STR("trust"));
    char directory[PATH_MAX];
    return !str_eq(path, own) &&
           !(text->scope &&
             snprintf(directory, sizeof directory, "%.*s", STR_ARG(path)) == (int)path.len &&
             path.len < sizeof directory && text->scope_holds(text->scope, directory));
}

void settings_text_erase(struct str part)
{
    memset((char *)part.ptr, 0, part.len);
}

void settings_text_check_comment(const struct settings_text *text, struct str comment)
{
    if (text->drops_comments || text->by_project.count || settings_may_hold_key(comment))
        settings_text_erase(comment);
}

/* Returns whether anything had been erased. */
static bool close_up(struct settings_text *text)
{
    char *bytes = (char *)text->content.ptr;
    size_t whole = text->content.len, len = str_find_char(text->content, '\0');
    for (size_t i = len; i < whole; i++)
        if (bytes[i])
            bytes[len++] = bytes[i];
    text->content.len = len;
    return len < whole;
}

static struct str keep(struct settings_text *text, struct str decoded)
{
    struct str copy = {text->room, decoded.len};
    if (decoded.len)
        text->room = mempcpy(text->room, decoded.ptr, decoded.len);
    return copy;
}

static void check_json_comments(struct settings_text *text)
{
    for (struct str rest = text->content; rest.len;) {
        struct str piece = jsonc_piece(rest);
        if (jsonc_is_comment(piece))
            settings_text_check_comment(text, piece);
        rest = str_skip(rest, piece.len);
    }
    close_up(text);
}

/* A member is erased with the comma before it; the first that stays loses its own.
 * NOLINTNEXTLINE(misc-no-recursion): bounded by FIELDS_DEPTH_MAX. */
static bool read_json(struct settings_text *text, struct setting *parent, struct str raw,
                      struct error *err)
{
    static const enum setting_kind kinds[] = {[MEMBER_TEXT] = SETTING_STRING,
                                              [MEMBER_OBJECT] = SETTING_TABLE,
                                              [MEMBER_ARRAY] = SETTING_ARRAY};
    struct fields fields;
    bool ok = fields_read(&fields, raw, FIELDS_JSON_LARGE, err), has_kept = false;
    struct str rest = str_skip(raw, str_until(raw, "{[").len + 1);
    parent->kind = fields.is_array ? SETTING_ARRAY : SETTING_TABLE;
    for (size_t i = 0; ok && i < fields.count; i++) {
        const struct member *member = &fields.list[i];
        struct str whole = str_take(rest, (size_t)(member->raw.ptr - rest.ptr) + member->raw.len);
        struct setting *node =
            setting_add(text, parent,
                        (struct setting){kinds[member->kind], keep(text, member->name),
                                         keep(text, member->text), .raw = member->raw},
                        err);
        rest = str_skip(rest, whole.len);
        if (node && setting_is_foreign(text, node)) {
            settings_text_erase(whole);
            continue;
        }
        if (i && !has_kept)
            settings_text_erase(str_take(whole, str_find_char(whole, ',') + 1));
        has_kept = true;
        ok = node && (node->kind < SETTING_TABLE || read_json(text, node, node->raw, err));
    }
    if (ok && fields.count && !has_kept)
        settings_text_erase(str_until(rest, "}]"));
    fields_free(&fields);
    return ok;
}

static bool read_dotenv(struct settings_text *text, struct error *err)
{
    for (struct str rest = text->content; rest.len;) {
        struct str line = str_trim(str_cut(&rest, '\n'));
        if (str_starts_with(line, STR("#")))
            settings_text_check_comment(text, line);
    }
    close_up(text);
    text->top.name = STR("env");
    struct dotenv_reader reader = {.text = text->content};
    const char *read_to = text->content.ptr;
    for (struct dotenv_assignment found; dotenv_next(&reader, &found);) {
        struct dotenv_value value = dotenv_value_of(&found);
        dotenv_skip(&reader, &value);
        struct setting node = {SETTING_STRING, found.name, value.inner, .raw = value.inner};
        if (value.is_broken || found.name.ptr < read_to ||
            settings_may_hold_key((struct str){read_to, (size_t)(found.name.ptr - read_to)}))
            return error_set(err, "dotenv readers differ on line %zu",
                             dotenv_line_of(text->content, found.name.ptr));
        read_to = value.extent.ptr + value.extent.len;
        if (value.inner.len && !setting_add(text, &text->top, node, err))
            return false;
    }
    return !settings_may_hold_key(str_skip(text->content, (size_t)(read_to - text->content.ptr))) ||
           error_set(err, "its end is no assignment");
}

static void clear_tree(struct settings_text *text)
{
    arena_free(&text->arena);
    text->top = (struct setting){.kind = SETTING_TABLE};
    text->strings = NULL;
    text->end = &text->strings;
    text->count = 0;
}

static bool read_tree(struct settings_text *text, struct error *err)
{
    clear_tree(text);
    switch (text->syntax) {
    case SETTINGS_JSON:
        if (str_until(str_trim(text->content), "{[/").len == 0)
            check_json_comments(text);
        return read_json(text, &text->top, text->content, err);
    case SETTINGS_TOML:
        return settings_toml_read(text, err);
    case SETTINGS_DOTENV:
        return read_dotenv(text, err);
    case SETTINGS_YAML:
        return settings_yaml_read(text, err);
    case SETTINGS_XML:
        return settings_xml_read(text, err);
    case SETTINGS_PROPERTIES:
    case SETTINGS_QUOTED_PAIRS:
        return settings_properties_read(text, err);
    case SETTINGS_SCRIPT:
        return settings_script_read(text, err);
    case SETTINGS_PROSE:
        break;
    }
    struct setting whole = {SETTING_STRING, .text = text->content, .raw = text->content};
    return setting_add(text, &text->top, whole, err);
}

char *settings_text_reserve(struct settings_text *text, size_t size)
{
    text->memory = guarded_alloc(3 * size + 1);
    text->content = (struct str){text->memory, text->memory ? size : 0};
    return text->memory;
}

bool settings_text_parse(struct settings_text *text, struct error *err)
{
    char *room = (char *)text->content.ptr + text->content.len;
    text->content = str_without_bom(text->content);
    if (str_find_char(text->content, '\0') < text->content.len)
        return error_set(err, "it is in UTF-16, or not text; save it as UTF-8");
    bool ok = true;
    do {
        text->room = room;
        ok = read_tree(text, err);
    } while (close_up(text) && ok);
    if (!ok)
        clear_tree(text);
    return ok;
}

void settings_text_free(struct settings_text *text)
{
    clear_tree(text);
    guarded_free(text->memory);
    text->memory = NULL;
    text->content = (struct str){0};
}
