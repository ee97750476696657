/* Verdicts on hosts, addresses and tunnels. Pure: the same input gives the same verdict. The policy
 * must be sealed. */
#pragma once

#include "rules/base/buffer.h"
#include "rules/policy.h"

struct verdict {
    enum { VERDICT_DENY, VERDICT_ALLOW } action;
    const struct rule *rule;   /* Borrowed from the policy, or static; never NULL. */
    const struct layer *layer; /* Whose verdict it is; NULL stands for the grants. */
};

/* The verdict of a layer, `own`, after `above` has allowed. Where a client of serve allows for want
 * of an entry, it is the top level's entry that decided. Either's `rule` may be NULL here. */
static inline struct verdict verdict_under(struct verdict above, struct verdict own)
{
    bool defers =
        own.layer->is_of_client && own.action == VERDICT_ALLOW && !(own.rule && own.rule->where);
    return defers && above.rule && above.rule->where ? above : own;
}

/* The verdict that comes before any look-up. */
struct verdict policy_judge_host(const struct policy *policy, const struct endpoint *endpoint);

/* The verdict on an address that an allowed endpoint resolved to, or is. `is_own` says that one
 * of the machine's interfaces has it. */
struct verdict policy_judge_address(const struct policy *policy, const struct endpoint *endpoint,
                                    const struct address *address, bool is_own);

enum tunnel_protocol { TUNNEL_OTHER, TUNNEL_HTTP, TUNNEL_TLS };

/* The rule by which a blind tunnel to this endpoint may not carry that protocol, or NULL. Request
 * rules and `require` permit no blind tunnel. A secret that is scrubbed permits none that could
 * carry HTTP. */
const struct rule *policy_bars_tunnel(const struct policy *policy, const struct endpoint *endpoint,
                                      enum tunnel_protocol protocol);

/* The verdict on the TLS server name inside a blind tunnel to `endpoint`. */
struct verdict policy_judge_server_name(const struct policy *policy,
                                        const struct endpoint *endpoint, const struct host *name);

/* Whether TLS to this endpoint is decrypted. */
bool policy_decrypts(const struct policy *policy, const struct endpoint *endpoint);

/* Whether the endpoint, if it is decrypted, is offered only HTTP/1.1. */
bool policy_wants_http1(const struct policy *policy, const struct endpoint *endpoint);

/* Adds one line, with no line end: what was refused, by which rule, and how to grant it.
 * `address` is NULL unless the verdict was on one. */
void verdict_explain(struct verdict verdict, const struct endpoint *endpoint,
                     const struct address *address, struct buffer *out);
