#include "rules/request.h"

#include "rules/base/ascii.h"
#include "rules/base/escape.h"
#include "rules/http/request_path.h"
#include "rules/policy_internal.h"
#include "rules/remedy.h"

enum { METHOD_SHOWN = 32, PATH_SHOWN = 200 };

static const struct rule required = {"require", .refusal = REFUSAL_NOT_HTTP};

/* Every entry that matches the host counts, and a denial in any of them wins. */
static const struct rule *rule_for(const struct policy *policy, const struct endpoint *endpoint,
                                   struct str method, struct str path)
{
    const struct rule *grant = NULL, *closure = NULL;
    for (size_t i = 0; i < policy->request_host_count; i++) {
        const struct request_host *host = policy->request_hosts[i];
        if (!pattern_matches(&host->pattern, endpoint))
            continue;
        const struct rule *denial = request_list_denial(&host->deny, method, path);
        if (denial)
            return denial;
        if (!closure && host->allow.count)
            closure = &host->not_allowed;
        if (!grant)
            grant = request_list_grant(&host->allow, method, path);
    }
    return grant ? grant : closure;
}

static bool refuses(const struct rule *rule)
{
    return rule && rule->refusal != REFUSAL_NONE;
}

static struct verdict judge_layer(const struct policy *policy, const struct endpoint *endpoint,
                                  const struct message *request)
{
    if (policy->request_host_count == 0)
        return (struct verdict){VERDICT_ALLOW, NULL, &policy->layer};
    struct str path = message_path(request);
    const struct rule *rule = rule_for(policy, endpoint, request->method, path);
    for (size_t i = 0; !refuses(rule) && i < request->field_count; i++)
        if (request_overrides_method(request->fields[i].name))
            rule = rule_for(policy, endpoint, request->fields[i].value, path);
    return (struct verdict){refuses(rule) ? VERDICT_DENY : VERDICT_ALLOW, rule, &policy->layer};
}

struct verdict policy_judge_request(const struct policy *policy, const struct endpoint *endpoint,
                                    const struct message *request)
{
    struct verdict verdict = {VERDICT_ALLOW, .rule = NULL};
    const struct policy *layer;
    for (size_t i = 0; verdict.action == VERDICT_ALLOW && (layer = policy_layer(policy, i)); i++)
        verdict = verdict_under(verdict, judge_layer(layer, endpoint, request));
    return verdict;
}

/* A dotenv file's value counts as the secret only if that has the same value or none: a command
 * could have planted the key of an account of its own. */
static bool gets_required(const struct swaps *swaps, const struct secret *secret,
                          const struct endpoint *endpoint, const struct message *request)
{
    for (size_t i = 0; i < swaps->count; i++) {
        const struct secret *other = swaps->secrets[i];
        if (other->stands_for == secret->index + 1 &&
            (!secret->placeholder || strcmp(secret->placeholder, other->placeholder) == 0))
            return inject_is_certain(swaps, other, endpoint, request);
    }
    return inject_is_certain(swaps, secret, endpoint, request);
}

const struct secret *policy_missing_secret(const struct policy *policy,
                                           const struct endpoint *endpoint,
                                           const struct message *request, const struct swaps *swaps)
{
    for (size_t i = 0; i < policy->required_count; i++) {
        const struct secret *secret = policy->required[i];
        if (secret_is_for(secret, endpoint) && !gets_required(swaps, secret, endpoint, request))
            return secret;
    }
    return NULL;
}

const struct rule *policy_http_only(const struct policy *policy, const struct endpoint *endpoint)
{
    const struct policy *layer;
    for (size_t i = 0; (layer = policy_layer(policy, i)); i++)
        for (size_t j = 0; j < layer->request_host_count; j++)
            if (pattern_matches(&layer->request_hosts[j]->pattern, endpoint))
                return &layer->request_hosts[j]->http_only;
    for (size_t i = 0; i < policy->required_count; i++)
        if (secret_is_for(policy->required[i], endpoint))
            return &required;
    return NULL;
}

/* Whether an entry of the method and the path would allow this request, and no other. */
static bool can_be_listed(const struct message *request)
{
    struct str path = message_path(request);
    for (size_t i = 0; i < request->field_count; i++)
        if (request_overrides_method(request->fields[i].name))
            return false;
    for (size_t i = 0; i < request->method.len; i++)
        if (request->method.ptr[i] >= 'a')
            return false;
    struct buffer marked = {0};
    size_t slashes;
    bool can_match = path.len <= PATH_SHOWN && request_path_mark_slashes(path, &marked, &slashes);
    buffer_free(&marked);
    return request->method.len <= METHOD_SHOWN && ascii_is_word(request->method, "-_") &&
           can_match && !str_contains(path, STR("*")) && !str_contains_nocase(path, STR("%2a"));
}

void request_explain(struct verdict verdict, const struct endpoint *endpoint,
                     const struct message *request, struct buffer *out)
{
    struct str path = message_path(request);
    escape_printable(out, str_take(request->method, METHOD_SHOWN));
    buffer_add_char(out, ' ');
    escape_printable(out, str_take(path, PATH_SHOWN));
    buffer_add(out, STR(" on "));
    /* An ambiguous path may match an unrelated denial, so the remedy is not to remove that. */
    struct rule rule = *verdict.rule;
    if (rule.refusal == REFUSAL_REQUEST_DENIED && !request_path_is_plain(path))
        rule.refusal = REFUSAL_AMBIGUOUS_PATH;
    verdict_explain((struct verdict){verdict.action, &rule, verdict.layer}, endpoint, NULL, out);
    if (rule.refusal != REFUSAL_REQUEST_NOT_ALLOWED)
        return;
    struct buffer entry = {0};
    if (can_be_listed(request))
        buffer_printf(&entry, "%.*s %.*s", STR_ARG(request->method), STR_ARG(path));
    /* A built-in list cannot be edited, and an entry in the user's policy would close the rest of
     * the host in runs without the profile. */
    if ((rule.source == LAYER_PROFILE || rule.source == LAYER_BUILT_IN) && buffer_len(&entry))
        buffer_printf(out,
                      REMEDY_START "add \"%.*s\" to network.requests.%s.allow in a profile of "
                                   "your own, and start again with that too",
                      STR_ARG(buffer_str(&entry)), endpoint->host.name);
    else
        remedy_append(&(struct remedy){verdict.layer, rule.where, rule.source, REMEDY_ADD,
                                       "network.requests.*", ".allow", buffer_str(&entry), true},
                      out);
    buffer_free(&entry);
}

bool policy_lends_to_repositories(const struct policy *policy)
{
    return policy->by_placeholder.repositories;
}

const struct secret *policy_repository_secret(const struct policy *policy,
                                              const struct endpoint *endpoint, struct str path)
{
    return secret_index_repository(&policy->by_placeholder, endpoint, path);
}
