/* The files are polled, which also follows links, directories that do not exist yet and network
 * file systems. A change counts once it has stood for a whole interval, since a file that is being
 * saved may be empty or absent for a moment. */
#include "launcher/supervisor/live_rules.h"

#include "launcher/os/report.h"
#include "launcher/policy/real_paths.h"
#include "rules/base/table.h"

enum { INTERVAL_MS = 100, NAMED_MAX = 6, ADDED_MAX = 512 };

enum version { NOW, LAST, START, VERSION_COUNT };

struct key {
    const char *name;
    struct buffer values[VERSION_COUNT];
    struct key *next;
};

/* The keys of three policies, in the order of their first entries. */
struct keys {
    struct arena arena;
    struct table by_name;
    struct key *first, **end;
};

bool live_rules_take(const char *key)
{
    static const char *const keys[] = {"network.allow", "network.deny", "network.local",
                                       "network.outbound"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

static struct key *find_or_add(struct keys *keys, const char *name)
{
    struct key *key = table_get(&keys->by_name, str_from(name));
    if (key)
        return key;
    key = arena_alloc(&keys->arena, sizeof *key);
    if (!key || !table_put(&keys->by_name, str_from(name), key))
        return NULL;
    *key = (struct key){.name = name};
    *keys->end = key;
    keys->end = &key->next;
    return key;
}

static bool gather(struct keys *keys, const struct policy *policy, enum version version)
{
    size_t count = 0;
    const struct policy_entry *entries = policy_entries(policy, &count);
    for (size_t i = 0; i < count; i++) {
        if (live_rules_take(entries[i].key))
            continue;
        struct key *key = find_or_add(keys, entries[i].key);
        if (!key)
            return false;
        struct buffer *values = &key->values[version];
        buffer_add_char(values, (char)entries[i].layer);
        buffer_add(values, str_from(entries[i].text));
        buffer_add_char(values, '\0');
        if (values->failed)
            return false;
    }
    return true;
}

static bool is_news(const struct key *key)
{
    struct str now = buffer_str(&key->values[NOW]);
    return !str_eq(now, buffer_str(&key->values[START])) &&
           !str_eq(now, buffer_str(&key->values[LAST]));
}

/* Lists the keys, other than host rules, whose values in `now` are neither those that the run began
 * with nor those of the last change. False when memory runs out. */
static bool name_deferred_keys(const struct live_rules *live, const struct policy *now,
                               struct buffer *names)
{
    struct keys keys = {.end = &keys.first};
    bool ok = gather(&keys, now, NOW) && gather(&keys, live->last, LAST) &&
              gather(&keys, live->start, START);
    size_t count = 0;
    for (struct key *key = keys.first; key; key = key->next) {
        if (ok && is_news(key) && ++count <= NAMED_MAX)
            buffer_printf(names, "%s%s", count > 1 ? ", " : "", key->name);
        for (size_t i = 0; i < VERSION_COUNT; i++)
            buffer_free(&key->values[i]);
    }
    if (count > NAMED_MAX)
        buffer_printf(names, " and %zu more", count - NAMED_MAX);
    table_free(&keys.by_name);
    arena_free(&keys.arena);
    return ok && !names->failed;
}

/* A change may have left a rule that does nothing, such as an allow list with no entries. */
static void tell_warnings(struct live_rules *live, const struct policy *policy)
{
    size_t count = 0;
    const struct policy_note *notes = policy_notes(policy, &count);
    for (size_t i = 0; i < count; i++)
        if (notes[i].kind == NOTE_WARNING)
            notices_printf(live->notices, REPORT_WARNING "%s", notes[i].text);
}

static void tell_deferred(struct live_rules *live, const struct policy *policy)
{
    struct buffer names = {0};
    bool is_known = name_deferred_keys(live, policy, &names);
    if (!is_known || buffer_len(&names))
        notices_printf(live->notices,
                       REPORT_WARNING
                       "a run in progress takes only the host rules from a change, so the "
                       "change to %.*s counts from the next run",
                       STR_ARG(is_known ? buffer_str(&names) : STR("any other key")));
    buffer_free(&names);
}

/* `policy` may be NULL, after a failure to build it. */
static bool offer(const struct live_rules *live, const struct policy *policy, struct error *err)
{
    struct server_config config = {.top.policy = policy};
    return policy && supervisor_reload(live->supervisor, &config, -1, err);
}

static void replace_last(struct live_rules *live, const struct policy *policy)
{
    policy_unref(live->last);
    live->last = policy_ref(policy);
}

static bool reload(struct live_rules *live, struct policy_files *fresh, struct error *err)
{
    if (!policy_files_read(fresh, live->options, err))
        return false;
    fresh->inputs.added = live->in_force.inputs.added;
    fresh->inputs.added_count = live->in_force.inputs.added_count;
    struct policy *policy = policy_build(&fresh->inputs, err);
    bool ok = offer(live, policy, err);
    if (ok) {
        tell_warnings(live, policy);
        tell_deferred(live, policy);
        replace_last(live, policy);
    }
    policy_unref(policy);
    return ok;
}

/* `why` is empty if all is well. */
static void tell_once(struct live_rules *live, struct error why)
{
    if (why.text[0] && strcmp(why.text, live->told.text) != 0)
        notices_printf(live->notices, "the policy stays as it was: %s", why.text);
    live->told = why;
}

static void on_interval(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct live_rules *live = context;
    struct error err;
    if (supervisor_needs_host_rules(live->supervisor))
        (void)offer(live, live->last, &err);
    uint64_t before = live->seen;
    live->seen = policy_files_fingerprint(live->files);
    if (live->seen != before || live->seen == live->applied)
        return;
    struct policy_files fresh = {.earlier = live->files, .in_force = &live->in_force};
    bool is_applied = reload(live, &fresh, &err);
    tell_once(live, is_applied ? fresh.lost : err);
    live->applied = fresh.is_unsettled ? 0 : live->seen; /* Closing a file leaves no mark on it. */
    arena_free(is_applied ? &live->in_force.arena : &fresh.arena);
    if (is_applied)
        live->in_force = fresh;
}

static struct policy *build_with(struct policy_inputs *inputs, const struct policy_flag *flags,
                                 size_t count, struct arena *arena, struct error *err)
{
    if (inputs->added_count + count > ADDED_MAX) {
        error_set(err, "too much has been added to this run; put it in a policy file");
        return NULL;
    }
    struct policy_flag *all = arena_alloc(arena, (inputs->added_count + count) * sizeof *all);
    bool ok = all != NULL;
    for (size_t i = 0; ok && i < inputs->added_count; i++)
        all[i] = inputs->added[i];
    for (size_t i = 0; ok && i < count; i++) {
        all[inputs->added_count].name = flags[i].name;
        ok = (all[inputs->added_count++].value = arena_copy(arena, str_from(flags[i].value)));
    }
    inputs->added = all;
    /* Paths lead where they did at the start, whatever the command has done to them since. */
    inputs->real_path = real_paths_recall;
    inputs->has_untrusted_link = real_paths_recall_link;
    return ok || error_no_memory(err) ? policy_build(inputs, err) : NULL;
}

struct policy *live_rules_try(const struct live_rules *live, const struct policy_flag *flags,
                              size_t count, struct error *err)
{
    struct arena arena = {0};
    struct policy_inputs inputs = live->in_force.inputs;
    struct policy *policy = build_with(&inputs, flags, count, &arena, err);
    arena_free(&arena);
    return policy;
}

bool live_rules_add(struct live_rules *live, const struct policy_flag *flags, size_t count,
                    struct error *err)
{
    struct policy_inputs inputs = live->in_force.inputs;
    struct policy *policy = build_with(&inputs, flags, count, &live->arena, err);
    bool ok = offer(live, policy, err);
    if (ok) {
        live->in_force.inputs = inputs;
        replace_last(live, policy);
    }
    policy_unref(policy);
    return ok;
}

bool live_rules_start(struct live_rules *live, struct supervisor *supervisor,
                      struct notices *notices, struct error *err)
{
    live->applied = live->seen = live->files->fingerprint;
    live->in_force.inputs = live->files->inputs;
    live->last = policy_ref(live->start);
    live->supervisor = supervisor;
    live->notices = notices;
    live->timer = event_new(supervisor_base(supervisor), -1, EV_PERSIST, on_interval, live);
    return (live->timer &&
            event_add(live->timer, &(struct timeval){.tv_usec = INTERVAL_MS * 1000}) == 0) ||
           error_system(err, "cannot watch the policy");
}

void live_rules_stop(struct live_rules *live)
{
    if (live->timer)
        event_free(live->timer);
    live->timer = NULL;
    policy_unref(live->last);
    live->last = NULL;
    arena_free(&live->in_force.arena);
    arena_free(&live->arena);
}
