#include "rules/verdict.h"

#include "rules/base/escape.h"
#include "rules/policy_internal.h"
#include "rules/remedy.h"
#include "rules/request.h"

/* Each layer must allow it. A ceiling's refusal is the one to tell, since no grant would lift it.
 */
static struct verdict judge_layers(const struct policy *policy, const struct endpoint *endpoint,
                                   const struct address *address, bool is_own)
{
    const struct policy *source = policy->host_source ? policy->host_source : policy, *layer;
    struct verdict verdict = {VERDICT_ALLOW, .rule = NULL};
    for (size_t i = 0; verdict.action == VERDICT_ALLOW && (layer = policy_layer(source, i)); i++) {
        struct verdict own =
            address ? host_rules_judge_address(&layer->hosts, endpoint, address, is_own)
                    : host_rules_judge_host(&layer->hosts, endpoint);
        own.layer = &layer->layer;
        verdict = verdict_under(verdict, own);
    }
    return verdict;
}

struct verdict policy_judge_host(const struct policy *policy, const struct endpoint *endpoint)
{
    return judge_layers(policy, endpoint, NULL, false);
}

struct verdict policy_judge_address(const struct policy *policy, const struct endpoint *endpoint,
                                    const struct address *address, bool is_own)
{
    return judge_layers(policy, endpoint, address, is_own);
}

/* The ports assigned to SMTP, LDAP, DNS, FTP, IMAP, POP3, SQL Server, PostgreSQL, AMQP and MQTT,
 * where those begin with TLS. */
static bool is_port_of_other_tls(uint16_t port)
{
    static const uint16_t ports[] = {465, 636, 853, 990, 993, 995, 1433, 5432, 5671, 8883};
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        if (ports[i] == port)
            return true;
    return false;
}

/* A repository's URL with a port says that HTTPS is served there, whatever it is assigned to. */
static bool may_carry_http(const struct secret *secret, uint16_t port,
                           enum tunnel_protocol protocol)
{
    for (size_t i = 0; i < secret->host_count; i++)
        if (secret->hosts[i].port == port)
            return true;
    return protocol == TUNNEL_HTTP || !is_port_of_other_tls(port);
}

const struct rule *policy_bars_tunnel(const struct policy *policy, const struct endpoint *endpoint,
                                      enum tunnel_protocol protocol)
{
    static const struct rule scrub = {"scrub", .refusal = REFUSAL_UNSCRUBBED};
    const struct rule *http_only = policy_http_only(policy, endpoint);
    if (http_only || protocol == TUNNEL_OTHER || !policy_decrypts(policy, endpoint))
        return http_only;
    for (size_t i = 0; i < policy->secret_count; i++)
        if (secret_is_scrubbed_from(policy->secrets[i], endpoint) &&
            may_carry_http(policy->secrets[i], endpoint->port, protocol))
            return &scrub;
    return NULL;
}

struct verdict policy_judge_server_name(const struct policy *policy,
                                        const struct endpoint *endpoint, const struct host *name)
{
    struct endpoint named = {*name, endpoint->port};
    const struct rule *bar = policy_bars_tunnel(policy, &named, TUNNEL_TLS);
    return bar ? (struct verdict){VERDICT_DENY, .rule = bar} : policy_judge_host(policy, &named);
}

bool policy_decrypts(const struct policy *policy, const struct endpoint *endpoint)
{
    return pattern_index_find(&policy->decrypted_index, endpoint) != NULL;
}

bool policy_wants_http1(const struct policy *policy, const struct endpoint *endpoint)
{
    return policy->http1_count && pattern_index_find(&policy->http1_index, endpoint);
}

static const struct wording {
    const char *reason;
    const char *list; /* Under `network`, and also the flag, that would grant it. */
} wordings[] = {
    [REFUSAL_NOT_ALLOWED] = {"no entry matches it", .list = "allow"},
    [REFUSAL_LOCAL] = {"it is a local address", .list = "local"},
    [REFUSAL_METADATA] = {"it is a cloud metadata address", .list = "local"},
    [REFUSAL_UNUSABLE] = {.reason = "multicast and reserved addresses are never dialled"},
    [REFUSAL_REQUEST_NOT_ALLOWED] = {.reason = "no entry allows it, or its path is ambiguous"},
    [REFUSAL_AMBIGUOUS_PATH] = {.reason = "its path is ambiguous, and could be read as that"},
    [REFUSAL_NOT_HTTP] = {.reason = "that host carries only HTTP, asked for by its own name"},
    [REFUSAL_UNSCRUBBED] = {.reason =
                                "that host has a secret, which could come back in HTTP or TLS that "
                                "postern does not read; ask for the host by its own name and in "
                                "ordinary HTTP or HTTPS, or set `scrub: false` on the secret"},
    [REFUSAL_NOT_LOOPBACK] = {.reason = "that name may only lead to loopback"},
};

static void add_grant(struct verdict verdict, const char *list, const struct endpoint *entry,
                      struct buffer *out)
{
    const struct layer *layer = verdict.layer;
    char room[ENDPOINT_TEXT_SIZE];
    struct str text = endpoint_format(entry, 0, room);
    buffer_add(out, STR(REMEDY_START));
    if (layer && layer->is_of_client) {
        buffer_printf(out, "add \"%s\" to network.%s in the client's own policy", room, list);
        return;
    }
    if (layer && layer->run_id && verdict.rule->refusal != REFUSAL_METADATA) {
        buffer_printf(out, REMEDY_LIVE_START "%s ", layer->run_id);
        escape_shell(out, text);
        buffer_add(out, STR(REMEDY_LIVE_END));
    }
    /* A file's first entry would close every other host, for each run that reads the file. */
    if (layer && !layer->has_own_allow_list && verdict.rule->refusal == REFUSAL_NOT_ALLOWED) {
        buffer_printf(out, "pass --%s ", list);
    } else if (layer && layer->kind == LAYER_USER) {
        buffer_printf(out, "run `postern config add network.%s ", list);
        escape_shell(out, text);
        buffer_printf(out, "` or pass --%s ", list);
    } else {
        buffer_printf(out, "add \"%s\" to network.%s or pass --%s ", room, list, list);
    }
    escape_shell(out, text);
}

static void add_removal(struct verdict verdict, struct buffer *out)
{
    struct str entry = str_from(verdict.rule->label);
    str_cut(&entry, ':');
    bool is_host = verdict.rule->refusal == REFUSAL_DENIED;
    remedy_append(&(struct remedy){verdict.layer, verdict.rule->where, verdict.rule->source,
                                   REMEDY_REMOVE,
                                   is_host ? "network.deny" : "network.requests.*.deny",
                                   .value = str_trim(entry), .needs_restart = !is_host},
                  out);
}

void verdict_explain(struct verdict verdict, const struct endpoint *endpoint,
                     const struct address *address, struct buffer *out)
{
    char room[ENDPOINT_TEXT_SIZE];
    buffer_add(out, endpoint_format(endpoint, 0, room));
    if (address && !endpoint->host.is_address) {
        address_format(address, room);
        buffer_printf(out, " (at %s)", room);
    }
    buffer_printf(out, " is %s by ", verdict.action == VERDICT_ALLOW ? "allowed" : "refused");
    escape_printable(out, str_from(verdict.rule->label));
    if (verdict.rule->where) {
        buffer_add(out, STR(" ("));
        escape_printable(out, str_from(verdict.rule->where));
        buffer_add_char(out, ')');
    }

    const struct wording *wording = &wordings[verdict.rule->refusal];
    if (wording->reason)
        buffer_printf(out, ": %s", wording->reason);
    struct endpoint entry = *endpoint;
    if (address && verdict.rule->refusal == REFUSAL_METADATA)
        host_from_address(address, &entry.host); /* No name opens one. */
    if (verdict.rule->refusal == REFUSAL_DENIED || verdict.rule->refusal == REFUSAL_REQUEST_DENIED)
        add_removal(verdict, out);
    else if (verdict.rule->refusal == REFUSAL_OUTBOUND)
        remedy_append(&(struct remedy){verdict.layer, verdict.rule->where, verdict.rule->source,
                                       REMEDY_SET, "network.outbound", .value = STR("true")},
                      out);
    else if (wording->list && verdict.layer && layer_narrows(verdict.layer->kind))
        remedy_append_ceiling(verdict.layer, out);
    else if (wording->list)
        add_grant(verdict, wording->list, &entry, out);
}
