/* A field that is not listed here is zero in the proxy. One that is listed reaches the sandbox's
 * snapshot too, unless it is left out under `is_public`. */
#include "rules/policy_pack.h"

#include "rules/policy_internal.h"

static void pack_kept(struct pack *pack, struct str *text)
{
    pack_view(pack, text);
    if (pack->is_reading && text->ptr) {
        text->ptr = arena_copy(pack->arena, *text);
        pack->failed |= !text->ptr;
    }
}

void pack_texts(struct pack *pack, struct policy_texts *texts)
{
    PACK_ARRAY(pack, texts->items, texts->count);
    for (size_t i = 0; i < texts->count; i++)
        pack_text(pack, &texts->items[i]);
}

static void pack_endpoint(struct pack *pack, struct endpoint *endpoint)
{
    PACK(pack, endpoint->host.is_address);
    if (endpoint->host.is_address)
        PACK(pack, endpoint->host.address);
    PACK(pack, endpoint->host.len);
    pack_bytes(pack, endpoint->host.name, endpoint->host.len);
    PACK(pack, endpoint->port);
}

static void pack_pattern(struct pack *pack, struct pattern *pattern)
{
    PACK(pack, pattern->kind);
    pack_text(pack, &pattern->name);
    PACK(pack, pattern->address);
    PACK(pack, pattern->prefix_bits);
    PACK(pack, pattern->port);
}

static void pack_patterns(struct pack *pack, struct pattern **patterns, size_t *count)
{
    PACK_ARRAY(pack, *patterns, *count);
    for (size_t i = 0; i < *count; i++)
        pack_pattern(pack, &(*patterns)[i]);
}

/* Takes NULL. */
static void pack_rule(struct pack *pack, struct rule *rule)
{
    if (!rule)
        return;
    pack_text(pack, &rule->label);
    pack_text(pack, &rule->where);
    PACK(pack, rule->refusal);
    PACK(pack, rule->source);
    PACK(pack, rule->is_forward);
}

static void pack_rule_index(struct pack *pack, struct pattern_index *index)
{
    PACK(pack, index->has_ports);
    PACK(pack, index->prefix_count);
    pack_bytes(pack, index->prefixes, index->prefix_count);
    size_t position = 0;
    for (size_t left = pack_number(pack, index->table.count); left && !pack->failed; left--) {
        struct str key = {0};
        struct rule *rule = pack->is_reading ? NULL : table_next(&index->table, &position, &key);
        pack_kept(pack, &key);
        pack_rule(pack, PACK_POINTER(pack, rule));
        if (pack->is_reading && !pack->failed)
            pack->failed = !table_put(&index->table, key, rule);
    }
}

static void pack_host_rules(struct pack *pack, struct host_rules *rules)
{
    pack_rule_index(pack, &rules->allow);
    pack_rule_index(pack, &rules->deny);
    pack_rule_index(pack, &rules->local);
    pack_rule(pack, PACK_POINTER(pack, rules->outbound_closed));
    pack_rule(pack, PACK_POINTER(pack, rules->local_open));
    PACK(pack, rules->leaves_local_open);
}

static void pack_request_list(struct pack *pack, struct request_list *list)
{
    PACK_ARRAY(pack, list->items, list->count);
    for (size_t i = 0; i < list->count; i++) {
        pack_kept(pack, &list->items[i].method);
        pack_kept(pack, &list->items[i].path);
        pack_rule(pack, &list->items[i].rule);
        PACK(pack, list->items[i].encoded_slashes);
    }
}

static void pack_request_host(struct pack *pack, struct request_host *host)
{
    if (!host)
        return;
    pack_pattern(pack, &host->pattern);
    pack_request_list(pack, &host->allow);
    pack_request_list(pack, &host->deny);
    pack_rule(pack, &host->http_only);
    pack_rule(pack, &host->not_allowed);
}

/* environment.remove may have withheld a placeholder, so a public reader makes up its own. */
static void pack_placeholder(struct pack *pack, struct secret *secret)
{
    if (!pack->is_public) {
        pack_text(pack, &secret->placeholder);
        pack_text(pack, &secret->former_placeholder);
        PACK(pack, secret->signature_at);
    } else if (pack_flag(pack, secret->placeholder != NULL) && pack->is_reading) {
        secret->placeholder = arena_printf(pack->arena, "placeholder-%zu-", secret->index);
        pack->failed |= !secret->placeholder;
    }
}

static void pack_secret(struct pack *pack, struct secret *secret)
{
    if (!secret)
        return;
    pack_text(pack, &secret->name);
    pack_text(pack, &secret->where);
    PACK(pack, secret->source.kind);
    PACK(pack, secret->source.ttl_ms);
    PACK(pack, secret->use);
    pack_patterns(pack, (struct pattern **)&secret->hosts, &secret->host_count);
    pack_text(pack, &secret->repository);
    PACK(pack, secret->replaces_user);
    pack_request_list(pack, &secret->requests);
    pack_texts(pack, &secret->headers);
    pack_texts(pack, &secret->places.query);
    pack_texts(pack, &secret->places.body);
    pack_texts(pack, &secret->places.path);
    pack_text(pack, &secret->places.header);
    pack_text(pack, &secret->places.body_below);
    PACK(pack, secret->is_required);
    PACK(pack, secret->stands_for);
    PACK(pack, secret->is_untrusted);
    PACK(pack, secret->is_not_scrubbed);
    PACK(pack, secret->index);
    pack_placeholder(pack, secret);
}

/* Packs a secret of the login as its place in the policy. */
static void pack_login_secret(struct pack *pack, struct policy *policy, struct login *login,
                              const struct secret **secret)
{
    size_t index = pack_number(pack, *secret ? (*secret)->index : policy->secret_count);
    if (pack->is_reading && !pack->failed && index < policy->secret_count) {
        *secret = policy->secrets[index];
        policy->secrets[index]->login = login;
    }
}

static void pack_login(struct pack *pack, struct policy *policy, struct login *login)
{
    if (!login)
        return;
    pack_login_secret(pack, policy, login, &login->secret);
    pack_login_secret(pack, policy, login, &login->id_secret);
    pack_text(pack, &login->issuer);
    pack_endpoint(pack, &login->issuer_endpoint);
    pack_text(pack, &login->issuer_path);
    PACK(pack, login->is_saved);
    if (!pack->is_public)
        PACK(pack, login->key);
}

static void pack_layer(struct pack *pack, struct layer *layer)
{
    PACK(pack, layer->kind);
    pack_text(pack, &layer->name);
    pack_text(pack, &layer->run_id);
    PACK(pack, layer->has_own_allow_list);
    PACK(pack, layer->is_of_client);
    for (struct named_key *named = PACK_POINTER(pack, layer->named_keys); named;
         named = PACK_POINTER(pack, named->next)) {
        pack_text(pack, &named->where);
        pack_text(pack, &named->key);
    }
}

/* As in policy_layer, or one past the last if `layer` is none of the policy's. */
static size_t layer_number(const struct policy *policy, const struct layer *layer)
{
    size_t number = 0;
    while (policy_layer(policy, number) && &policy_layer(policy, number)->layer != layer)
        number++;
    return number;
}

static void pack_git_bounds(struct pack *pack, struct policy *policy)
{
    for (struct git_settings *git = &policy->settings.git_bounds; git;
         git = PACK_POINTER(pack, git->ceiling)) {
        const struct policy *owner =
            policy_layer(policy, pack_number(pack, layer_number(policy, git->layer)));
        if (pack->is_reading && owner)
            git->layer = &owner->layer;
        pack_text(pack, &git->repositories_where);
        pack_text(pack, &git->push_where);
        PACK(pack, git->repositories_source);
        PACK(pack, git->push_source);
        pack_texts(pack, &git->push_refs);
        PACK_ARRAY(pack, git->repositories, git->repository_count);
        for (size_t i = 0; i < git->repository_count; i++) {
            pack_endpoint(pack, &git->repositories[i].endpoint);
            pack_text(pack, &git->repositories[i].path);
        }
    }
}

static void pack_aws_bounds(struct pack *pack, struct aws_settings *aws)
{
    pack_text(pack, &aws->services_where);
    PACK(pack, aws->services_source);
    pack_texts(pack, &aws->services);
}

static void pack_upstream(struct pack *pack, struct upstream *upstream)
{
    pack_text(pack, &upstream->where);
    PACK(pack, upstream->protocol);
    pack_endpoint(pack, &upstream->endpoint);
    pack_patterns(pack, &upstream->bypass, &upstream->bypass_count);
    pack_patterns(pack, &upstream->only, &upstream->only_count);
}

static void pack_http1(struct pack *pack, struct policy *policy)
{
    struct error ignored; /* Only memory can run out. */
    struct pattern *hosts = policy->http1;
    size_t count = policy->http1_count;
    pack_patterns(pack, &hosts, &count);
    if (pack->is_reading && !pack->failed)
        pack->failed = !policy_add_http1(policy, hosts, count, &ignored);
}

/* The reader indexes the hosts and the secrets anew. */
static void pack_secrets(struct pack *pack, struct policy *policy)
{
    struct error ignored; /* The writer's seal has passed, so only memory can run out. */
    struct pattern *hosts = policy->decrypted;
    size_t count = policy->decrypted_count;
    pack_patterns(pack, &hosts, &count);
    for (size_t i = 0; pack->is_reading && !pack->failed && i < count; i++)
        pack->failed = !policy_add_decrypted(policy, &hosts[i], &ignored);
    pack_array(pack, &policy->secrets, &policy->secret_count, sizeof(struct secret *));
    for (size_t i = 0; i < policy->secret_count; i++)
        pack_secret(pack, PACK_POINTER(pack, policy->secrets[i]));
    pack_array(pack, &policy->logins, &policy->login_count, sizeof(struct login *));
    for (size_t i = 0; i < policy->login_count; i++)
        pack_login(pack, policy, PACK_POINTER(pack, policy->logins[i]));
    if (pack_flag(pack, policy->is_sealed) && pack->is_reading)
        pack->failed = !policy_seal(policy, &ignored);
}

static void pack_ceilings(struct pack *pack, struct policy *policy, const struct policy *top)
{
    pack_array(pack, &policy->ceilings, &policy->ceiling_count, sizeof(struct policy *));
    for (size_t i = 0; i < policy->ceiling_count; i++) {
        const struct policy **ceiling = (const struct policy **)&policy->ceilings[i];
        const struct policy *shared = top ? policy_layer(top, i) : NULL;
        if (!pack_flag(pack, shared && shared == *ceiling))
            policy_pack(pack, ceiling, NULL);
        else if (pack->is_reading)
            *ceiling = policy_ref(shared);
    }
}

static void pack_fields(struct pack *pack, struct policy *policy)
{
    pack_layer(pack, &policy->layer);
    pack_host_rules(pack, &policy->hosts);
    pack_array(pack, &policy->request_hosts, &policy->request_host_count,
               sizeof(struct request_host *));
    for (size_t i = 0; i < policy->request_host_count; i++)
        pack_request_host(pack, PACK_POINTER(pack, policy->request_hosts[i]));
#define SWITCH(member, ...) PACK(pack, policy->settings.member);
#include "rules/schema.def"
    PACK(pack, policy->settings.limits);
    pack_upstream(pack, &policy->settings.upstream);
    pack_git_bounds(pack, policy);
    pack_aws_bounds(pack, &policy->settings.aws_bounds);
    pack_http1(pack, policy);
    pack_secrets(pack, policy);
}

/* Each policy's strings are in its own arena, since policies are freed in any order. */
void policy_pack(struct pack *pack, const struct policy **policy, const struct policy *top)
{
    if (pack->is_reading)
        *policy = pack->failed ? NULL : policy_new();
    struct policy *own = (struct policy *)*policy;
    pack->failed |= !own;
    if (!own)
        return;
    struct arena *outer = pack->arena;
    pack->arena = &own->arena;
    pack_ceilings(pack, own, top);
    pack_forget_texts(pack);
    if (!pack->failed)
        pack_fields(pack, own);
    pack_forget_texts(pack);
    pack->arena = outer;
}
