#include "rules/load/walk.h"

#include "rules/base/expand.h"
#include "rules/load/apply_profile.h"
#include "rules/load/lint.h"
#include "rules/load/narrow.h"
#include "rules/load/pasted_secret.h"

static bool locate(const struct loader *loader, const char *path, unsigned line, struct error *err)
{
    if (!loader->file)
        return error_prefix(err, "%s", loader->flag);
    if (*path)
        error_prefix(err, "%.200s", path);
    return error_prefix(err, "%s: line %u", loader->file->name, line);
}

static bool wrong_type(const struct loader *loader, struct place place, unsigned line,
                       struct error *err)
{
    static const char *const expected[] = {
        [SCHEMA_SECTION] = "keys with values",
        [SCHEMA_POLICY] = "keys with values",
        [SCHEMA_SWITCH] = "true or false",
        [SCHEMA_TEXT] = "a single value",
        [SCHEMA_LIST] = "a list of single values",
        [SCHEMA_SWITCH_OR_TEXT] = "true, false or a single value",
        [SCHEMA_SWITCH_OR_LIST] = "true, false or a list of single values",
    };
    error_set(err, "expected %s, as in `%s`", expected[place.key->type], place.key->example);
    return locate(loader, place.path, line, err);
}

static bool unknown_key(const struct schema_key *section, struct str name, struct error *err)
{
    if (str_eq(name, STR("<<")))
        return error_set(err, "merge keys are not supported: write the keys out");
    error_set(err, "unknown key");
    const struct schema_key *nearest = schema_nearest(section, name);
    if (!nearest)
        return false;
    bool is_beside = schema_child(section, str_from(schema_name(nearest))) == nearest;
    return error_append(err, "; did you mean '%s'%s?",
                        is_beside ? schema_name(nearest) : nearest->path,
                        is_beside ? "" : ", with each part nested under the one before");
}

static void record(struct loader *loader, struct place place, const struct value *value)
{
    static const struct str words[] = {[VALUE_TRUE] = STR_INIT("true"),
                                       [VALUE_FALSE] = STR_INIT("false"),
                                       [VALUE_EMPTY_LIST] = STR_INIT("")};
    if (place.key->type != SCHEMA_SECTION)
        loader_add_entry(loader, place.name,
                         value->kind == VALUE_TEXT ? schema_shown(place.key, value->text)
                                                   : words[value->kind],
                         value->where);
}

/* Keeps the full key of a value in the user's file, for a remedy to name. network.allow is left
 * out, since no refusal comes from its entries. */
static bool record_name(struct loader *loader, struct place place, const char *where)
{
    struct policy *policy = loader->policy;
    if (loader_layer(loader) != LAYER_USER || strcmp(place.path, place.key->path) == 0 ||
        place.key->apply == apply_allow)
        return true;
    struct named_key *named = arena_alloc(&policy->arena, sizeof *named);
    if (!named)
        return false;
    *named = (struct named_key){where, arena_copy(&policy->arena, str_from(place.path)),
                                policy->layer.named_keys};
    policy->layer.named_keys = named;
    return named->key != NULL;
}

/* The value with its place; `where` is NULL if memory ran out. */
static struct value placed(struct loader *loader, struct place place, unsigned line,
                           struct value value)
{
    enum layer_kind layer = loader_layer(loader);
    value.setting = schema_setting(place.key, loader->policy);
    value.key = loader->file ? place.name : NULL;
    value.where = loader->file
                      ? arena_printf(&loader->policy->arena, "%s: line %u%s", loader->file->name,
                                     line, layer == LAYER_MANAGED ? " (managed)" : "")
                      : loader->flag;
    return value;
}

/* Among the grants, a switch counts only where it departs from its default, so that the order of
 * the files does not matter. In a ceiling it counts only where it narrows. */
static bool set_switch(const struct loader *loader, const struct schema_key *key,
                       const struct value *value, struct error *err)
{
    const char *const *words = key->words;
    bool is_on =
        words[1] ? str_eq_nocase(value->text, str_from(words[1])) : value->kind != VALUE_FALSE;
    if (words[0] && !is_on && !str_eq_nocase(value->text, str_from(words[0])))
        return error_set(err, "'%.*s' is not one of its values: write %s or %s",
                         STR_ARG(str_take(value->text, 64)), words[0], words[1]);
    if (is_on ==
        (layer_narrows(loader_layer(loader)) ? narrow_strict_value(key) : !key->is_on_by_default))
        *(bool *)value->setting = is_on;
    return true;
}

static bool store(struct loader *loader, const struct schema_key *key, const struct value *value,
                  struct error *err)
{
    if (key->quantity)
        return quantity_parse(key->quantity, value->text, value->setting, err);
    return (!key->is_bool || set_switch(loader, key, value, err)) &&
           (!key->apply || key->apply(loader, value, err));
}

/* A word processor's quotes, U+2018 to U+201F, are part of the value to YAML and to a shell. */
static bool has_curly_quotes(struct str text)
{
    return text.len > 2 && str_starts_with(text, STR("\xe2\x80")) &&
           ((unsigned char)text.ptr[2] & 0xf8) == 0x98;
}

static bool apply(struct loader *loader, struct place place, unsigned line, struct value value,
                  struct error *err)
{
    enum layer_kind layer = loader_layer(loader);
    if (place.key->type != SCHEMA_SECTION &&
        !pasted_secret_check(loader, place.key, value.text, err))
        return locate(loader, place.path, line, err);
    bool is_admitted = false;
    if (!profile_admits(loader, place.key, &value, &is_admitted, err))
        return locate(loader, place.path, line, err);
    if (!is_admitted)
        return true;
    value = placed(loader, place, line, value);
    if (!value.where || !record_name(loader, place, value.where))
        return error_no_memory(err);
    record(loader, place, &value);
    /* Another project's variables need not be set here. But a section that is named by a host or a
     * name takes no variable, and its keys need what its own `apply` makes. */
    bool is_name = place.key->type == SCHEMA_SECTION && place.key->holds != HOLDS_OTHER;
    bool is_applied = (value.kind != VALUE_EMPTY_LIST || place.key->minds_empty_list) &&
                      (is_name || !(loader->is_dry && str_contains(value.text, STR("${"))));
    if ((!layer_narrows(layer) || narrow_permits(place.key, layer, &value, err)) &&
        (!is_applied || store(loader, place.key, &value, err)))
        return true;
    if (has_curly_quotes(value.text))
        error_append(err, "; write straight quotes in place of the curly ones");
    return locate(loader, place.path, line, err);
}

static void warn(struct loader *loader, struct place place, unsigned line, const char *text)
{
    struct value value = placed(loader, place, line, (struct value){0});
    lint_warn(loader, &value, "%s", text);
}

static bool check_empty(struct loader *loader, struct place place, bool is_null)
{
    struct value value = placed(loader, place, place.line, (struct value){0});
    lint_check_empty(loader, place.key, &value, is_null);
    return true;
}

static void check_null(struct loader *loader, struct place place, const struct node *node)
{
    if (str_eq(node->text, STR("~")) && str_starts_with(str_from(place.name), STR("filesystem.")))
        warn(loader, place, node->line,
             "a bare ~ means nothing in YAML; for your home write \"~\"");
}

static bool load_text(struct loader *loader, struct place place, const struct node *node,
                      struct error *err)
{
    enum schema_type type = place.key->type;
    const char *word = schema_switch_word(node->text);
    struct value value = {.text = node->text};
    if (word)
        value = (struct value){.kind = strcmp(word, "true") == 0 ? VALUE_TRUE : VALUE_FALSE};
    bool fits = value.kind == VALUE_TEXT ? type != SCHEMA_SWITCH : schema_is_switch(place.key);
    if (!fits || type == SCHEMA_SECTION)
        return wrong_type(loader, place, node->line, err);
    if (!apply(loader, place, node->line, value, err))
        return false;
    if (type == SCHEMA_LIST && loader->file && str_starts_with(value.text, STR("-")))
        warn(loader, place, node->line,
             "the '-' is taken for part of the text; for a list, put a space after it");
    return true;
}

static bool load_list(struct loader *loader, struct place place, const struct node *list,
                      struct error *err)
{
    if (place.key->type != SCHEMA_LIST && place.key->type != SCHEMA_SWITCH_OR_LIST)
        return wrong_type(loader, place, list->line, err);
    size_t applied = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct node *item = list->entries[i].value;
        if (item->kind == NODE_NULL) {
            check_null(loader, place, item);
            continue;
        }
        if (item->kind != NODE_TEXT)
            return wrong_type(loader, place, item->line, err);
        if (!apply(loader, place, item->line, (struct value){.text = item->text}, err))
            return false;
        applied++;
    }
    return applied ||
           (apply(loader, place, list->line, (struct value){.kind = VALUE_EMPTY_LIST}, err) &&
            check_empty(loader, place, false));
}

bool walk_enter(struct loader *loader, struct place *place, const struct node *name,
                struct error *err)
{
    struct place child = {
        schema_child(place->key, name->text),
        arena_printf(&loader->scratch, "%s%s%.*s", place->path, *place->path ? "." : "",
                     STR_ARG(name->text)),
        name->line,
        arena_printf(&loader->scratch, "%s%s%.*s", place->name, *place->name ? "." : "",
                     STR_ARG(name->text)),
    };
    if (!child.path || !child.name)
        return error_no_memory(err);
    if (!child.key && place->key->type != SCHEMA_SECTION)
        return wrong_type(loader, *place, name->line, err);
    if (!child.key)
        return unknown_key(place->key, name->text, err) ||
               locate(loader, child.path, child.line, err);
    if (child.key->type == SCHEMA_SECTION &&
        !pasted_secret_check(loader, child.key, name->text, err))
        return locate(loader, place->path, child.line, err);
    *place = child;
    if (child.key->type != SCHEMA_SECTION || !child.key->apply)
        return true;
    return apply(loader, child, child.line, (struct value){.text = name->text}, err);
}

/* Whether the shell has come to the working directory by way of `path`. */
static bool was_entered_by(const struct loader *loader, struct str path)
{
    struct str entered = variable_value(STR("PWD"), loader->inputs->environment);
    path.len -= str_ends_with(path, STR("/"));
    return str_starts_with(entered, path) &&
           (entered.len == path.len || entered.ptr[path.len] == '/');
}

/* A command could make a link to get another directory's grants, or put one in the place of a
 * directory to shed its rules. So the entry neither counts nor is passed over in silence. */
static bool holds_working_directory(struct loader *loader, struct str directory, bool *holds,
                                    struct error *err)
{
    const struct policy_inputs *inputs = loader->inputs;
    const char *path = expand_path(directory, apply_own_directory(loader), inputs->environment,
                                   &loader->scratch, err);
    *holds =
        path && !inputs->is_for_serve && narrow_is_within(loader, inputs->working_directory, path);
    if (!*holds || !narrow_has_untrusted_link(loader, path))
        return path != NULL;
    *holds = false;
    error_set(err,
              "%s leads through a symbolic link that a command could have made; name the "
              "target itself",
              path);
    if (was_entered_by(loader, str_from(path)))
        return false;
    loader_note(loader, NOTE_WARNING, NULL, "projects: an entry does not count: %s", err->text);
    return true;
}

/* A project for another directory is loaded too, into a policy that is thrown away, so that its
 * mistakes show now. */
static bool load_project(struct loader *loader, struct place place, const struct node *node,
                         struct error *err)
{
    bool is_here = false;
    struct str directory = str_skip(str_from(place.name), STR("projects.").len);
    if (loader->is_in_project)
        error_set(err, "a project cannot hold projects");
    if (loader->is_in_project || !holds_working_directory(loader, directory, &is_here, err))
        return locate(loader, place.path, place.line, err);
    struct place inner = {&schema_root, place.path, place.line, ""};
    if (is_here) {
        loader->is_in_project = true;
        bool ok = walk_node(loader, inner, node, err);
        loader->is_in_project = false;
        return ok;
    }
    struct value name = placed(loader, place, place.line, (struct value){.text = directory});
    lint_check_project(loader, &name);
    struct loader dry = {policy_new(),          loader->inputs, .file = loader->file,
                         .is_in_project = true, .is_dry = true, .pasted = loader->pasted};
    bool ok = dry.policy ? loader_finish(&dry, walk_node(&dry, inner, node, err), err)
                         : error_no_memory(err);
    policy_unref(dry.policy);
    return ok;
}

static bool is_empty(const struct node *node)
{
    return node->kind != NODE_TEXT && node->count == 0;
}

/* The schema bounds the depth of this recursion. */
bool walk_node(struct loader *loader, struct place place, const struct node *node,
               struct error *err)
{
    if (layer_narrows(loader_layer(loader)) && is_empty(node) &&
        place.key->narrowing <= NARROW_MANAGED)
        return true;
    if (layer_narrows(loader_layer(loader)) &&
        !narrow_permits(place.key, loader_layer(loader), NULL, err))
        return locate(loader, place.path, place.line, err);
    if (place.key->type == SCHEMA_POLICY)
        return load_project(loader, place, node, err);
    if (node->kind == NODE_NULL && place.key->type != SCHEMA_SECTION) {
        check_null(loader, place, node);
        return check_empty(loader, place, true);
    }
    if (node->kind == NODE_TEXT)
        return load_text(loader, place, node, err);
    for (size_t i = 0; node->kind == NODE_LIST && place.key->may_repeat && i < node->count; i++)
        if (!walk_node(loader, place, node->entries[i].value, err))
            return false;
    if (node->kind == NODE_LIST)
        return place.key->may_repeat || load_list(loader, place, node, err);
    if (node->kind == NODE_MAP && node->count == 0 && place.key->type != SCHEMA_SECTION &&
        !schema_has_children(place.key))
        return wrong_type(loader, place, node->line, err);
    /* A switch that is off by default is turned on by its own keys. */
    if (place.key->is_bool && !place.key->is_on_by_default && schema_has_children(place.key) &&
        !layer_narrows(loader_layer(loader)) &&
        !apply(loader, place, place.line, (struct value){.kind = VALUE_TRUE}, err))
        return false;
    for (size_t i = 0; i < node->count; i++) {
        struct place child = place;
        if (profile_passes_over(loader, place.key, &node->entries[i]))
            continue;
        if (!walk_enter(loader, &child, node->entries[i].key, err) ||
            !walk_node(loader, child, node->entries[i].value, err))
            return false;
    }
    return true;
}
