#include "rules/policy.h"

#include <stdlib.h>

#include "rules/git_bounds.h"
#include "rules/policy_internal.h"

struct policy *policy_new(void)
{
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return NULL;
    atomic_init(&policy->references, 1);
    policy->layer.kind = LAYER_USER;
    policy->settings.limits = limits_default;
#define SWITCH(member, is_on, ...) policy->settings.member = (is_on);
#define FILESYSTEM_SWITCH(member, ...) SWITCH(filesystem.member, __VA_ARGS__)
#include "rules/schema.def"
    return policy;
}

struct arena *policy_arena(struct policy *policy)
{
    return &policy->arena;
}

struct secret *policy_new_secret(struct policy *policy)
{
    struct secret *secret = arena_alloc(&policy->arena, sizeof *secret);
    if (!secret || !ARENA_APPEND(&policy->arena, policy->secrets, policy->secret_count, secret))
        return NULL;
    secret->index = policy->secret_count - 1;
    return secret;
}

bool policy_add_secret(struct policy *policy, const struct secret *secret, struct error *err)
{
    if (policy->is_sealed)
        return error_set(err, "%s: the policy is already sealed", secret->name);
    if (secret->host_count == 0 || (secret->repository && secret->host_count > 1))
        return error_set(err, "%s: a secret needs a host, and a repository's takes only one",
                         secret->name);
    for (size_t i = 0; i < secret->host_count; i++)
        if (secret->hosts[i].kind == PATTERN_ANY)
            return error_set(err, "%s: a secret cannot go to every host", secret->name);
    struct secret *added = policy_new_secret(policy);
    if (!added)
        return error_no_memory(err);
    *added = *secret;
    added->index = policy->secret_count - 1;
    return true;
}

void policy_set_placeholder(struct policy *policy, size_t index, const char *placeholder)
{
    policy_copy_placeholder(policy, index, &(struct secret){.placeholder = placeholder});
}

void policy_copy_placeholder(struct policy *policy, size_t index, const struct secret *from)
{
    struct secret *secret = policy->secrets[index];
    secret->placeholder = from->placeholder;
    secret->former_placeholder = from->former_placeholder;
    secret->signature_at = from->signature_at;
}

bool policy_add_decrypted(struct policy *policy, const struct pattern *host, struct error *err)
{
    return (ARENA_APPEND(&policy->arena, policy->decrypted, policy->decrypted_count, *host) &&
            pattern_index_add(&policy->decrypted_index, &policy->arena, host, policy)) ||
           error_no_memory(err);
}

bool policy_add_http1(struct policy *policy, const struct pattern *hosts, size_t count,
                      struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!ARENA_APPEND(&policy->arena, policy->http1, policy->http1_count, hosts[i]) ||
            !pattern_index_add(&policy->http1_index, &policy->arena, &hosts[i], policy))
            return error_no_memory(err);
    return true;
}

const struct pattern *policy_decrypted_hosts(const struct policy *policy, size_t *count)
{
    *count = policy->decrypted_count;
    return policy->decrypted;
}

/* A required secret that was not lent closes its hosts, so those are decrypted all the same. */
static bool seal_secret(struct policy *policy, const struct secret *secret, struct error *err)
{
    for (size_t i = 0; (secret->placeholder || secret->is_required) && i < secret->host_count;
         i++) {
        struct pattern host = secret_host(secret, i);
        if (!policy_add_decrypted(policy, &host, err))
            return false;
    }
    if (secret->placeholder && secret_has_places(secret) &&
        !ARENA_APPEND(&policy->arena, policy->placed, policy->placed_count, secret))
        return error_no_memory(err);
    if (secret->use == SECRET_SIGNS && secret->placeholder)
        policy->signer = secret;
    return !secret->is_required ||
           ARENA_APPEND(&policy->arena, policy->required, policy->required_count, secret) ||
           error_no_memory(err);
}

bool policy_seal(struct policy *policy, struct error *err)
{
    if (policy->is_sealed)
        return error_set(err, "the policy is already sealed");
    policy->is_sealed = true;
    for (size_t i = 0; i < policy->secret_count; i++)
        if (!seal_secret(policy, policy->secrets[i], err))
            return false;
    for (size_t i = 0; i < policy->login_count; i++) {
        const struct login *login = policy->logins[i];
        struct pattern issuer = {PATTERN_NAME, .name = login->issuer_endpoint.host.name};
        if (login->issuer && !policy_add_decrypted(policy, &issuer, err))
            return false;
    }
    return secret_index_build(&policy->by_placeholder, &policy->arena, policy->secrets,
                              policy->secret_count, err);
}

const struct policy *policy_ref(const struct policy *policy)
{
    atomic_fetch_add(&((struct policy *)policy)->references, 1);
    return policy;
}

const struct policy *policy_with_host_rules(const struct policy *base, const struct policy *fresh,
                                            struct error *err)
{
    struct policy *copy = malloc(sizeof *copy);
    if (!copy) {
        error_no_memory(err);
        return NULL;
    }
    /* All but the count, which other threads may be changing. */
    size_t start = offsetof(struct policy, arena);
    memcpy((char *)copy + start, (const char *)base + start, sizeof *copy - start);
    atomic_init(&copy->references, 1);
    copy->base = policy_ref(base->base ? base->base : base);
    copy->host_source = policy_ref(fresh);
    return copy;
}

void policy_unref(const struct policy *policy)
{
    struct policy *owned = (struct policy *)policy;
    if (!owned || atomic_fetch_sub(&owned->references, 1) > 1)
        return;
    if (owned->base) {
        policy_unref(owned->base);
        policy_unref(owned->host_source);
        free(owned);
        return;
    }
    for (size_t i = 0; i < owned->ceiling_count; i++)
        policy_unref(owned->ceilings[i]);
    secret_index_free(&owned->by_placeholder);
    pattern_index_free(&owned->decrypted_index);
    pattern_index_free(&owned->http1_index);
    host_rules_free(&owned->hosts);
    arena_free(&owned->arena);
    free(owned);
}

void policy_set_upstream(struct policy *policy, const struct upstream *upstream)
{
    policy->settings.upstream = *upstream;
}

const struct settings *policy_settings(const struct policy *policy)
{
    return &policy->settings;
}

size_t policy_secret_count(const struct policy *policy)
{
    return policy->secret_count;
}

const struct secret *policy_secret(const struct policy *policy, size_t index)
{
    return policy->secrets[index];
}

size_t policy_login_count(const struct policy *policy)
{
    return policy->login_count;
}

const struct login *policy_login(const struct policy *policy, size_t index)
{
    return policy->logins[index];
}

const struct secret *policy_dormant_secret(const struct policy *policy, struct str name)
{
    for (size_t i = 0; i < policy->dormant_count; i++)
        if (str_eq(str_from(policy->dormant[i]->name), name))
            return policy->dormant[i];
    return NULL;
}

const struct secret *policy_signer(const struct policy *policy)
{
    return policy->signer;
}

bool policy_put_under(struct policy *policy, const struct policy *top, bool defers,
                      struct error *err)
{
    struct policy **ceilings =
        arena_alloc(&policy->arena, (top->ceiling_count + 1) * sizeof(struct policy *));
    if (!ceilings)
        return error_no_memory(err);
    policy->ceilings = ceilings;
    for (const struct policy *layer; (layer = policy_layer(top, policy->ceiling_count));)
        ceilings[policy->ceiling_count++] = (struct policy *)policy_ref(layer);
    for (size_t i = 0; i < top->decrypted_count; i++)
        if (!policy_add_decrypted(policy, &top->decrypted[i], err))
            return false;
    if (!policy_add_http1(policy, top->http1, top->http1_count, err))
        return false;
    for (const struct git_settings *git = &top->settings.git_bounds; git; git = git->ceiling)
        if (!git_bounds_add_ceiling(&policy->settings.git_bounds, git, &policy->arena))
            return error_no_memory(err);
    policy->layer.kind = LAYER_GIVEN;
    policy->layer.is_of_client = true;
    policy->hosts.leaves_local_open = defers;
    static const struct rule open = {"network.local", .refusal = REFUSAL_NONE};
    if (defers)
        policy->hosts.local_open = &open;
    return true;
}

bool policy_paths_add(struct policy_paths *paths, struct arena *arena, struct policy_path path)
{
    return ARENA_APPEND(arena, paths->items, paths->count, path);
}

bool policy_paths_has(const struct policy_paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i].path, path) == 0)
            return true;
    return false;
}

const struct policy_entry *policy_entries(const struct policy *policy, size_t *count)
{
    *count = policy->entry_count;
    return policy->entries;
}

const struct policy_entry *policy_find_entry(const struct policy *policy, const char *key,
                                             enum layer_kind layer)
{
    for (size_t i = 0; i < policy->entry_count; i++)
        if (policy->entries[i].layer == layer && strcmp(policy->entries[i].key, key) == 0)
            return &policy->entries[i];
    return NULL;
}

bool policy_grants_list(const struct policy *policy, const char *key)
{
    for (size_t i = 0; i < policy->entry_count; i++) {
        const struct policy_entry *entry = &policy->entries[i];
        if (!layer_narrows(entry->layer) && entry->text[0] && strcmp(entry->key, key) == 0)
            return true;
    }
    return false;
}

const struct policy_note *policy_notes(const struct policy *policy, size_t *count)
{
    *count = policy->note_count;
    return policy->notes;
}
