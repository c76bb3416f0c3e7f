/* What the receiver of a forwarded request needs to check its token. */
#include "api/handlers.h"
#include "firewall/signer.h"

int handle_issuer_keys(struct call *call, struct error *err)
{
    json_t *key = signer_public_key(call->core, err);
    return key ? call_reply(call, JSON("{s[o]}", "keys", key)) : -1;
}

int handle_issuer_configuration(struct call *call, struct error *err)
{
    const char *issuer = call->core->url;
    return call_reply(call, JSON("{ss ss+ s[s] s[s] s[s]}", "issuer", issuer, "jwks_uri", issuer,
                                 "/.well-known/jwks", "response_types_supported", "id_token",
                                 "subject_types_supported", "public",
                                 "id_token_signing_alg_values_supported", "RS256"));
}
