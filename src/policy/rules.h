/* A domain's rules: which one a request meets, and what that asks for. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct header {
    const char *name, *value;
};

enum rule_action {
    RULE_TRANSFORM,
    RULE_FORWARD,
    RULE_RESPOND
};

/* Its strings lie in the policy's source. */
struct rule {
    enum rule_action action;
    struct match *match; /* NULL matches every request */
    /* To set on the request, or to respond with. Each name is there once, and all are valid. */
    struct header *headers;
    size_t header_count;
    const char *forward_url;
    int status;
    struct bytes body;
    const char *content_type; /* may be NULL */
};

struct rule_request {
    const char *method;
    const char *target;           /* the path and query, as the guest sent them */
    const struct header *headers; /* with "host", also for HTTP/2 */
    size_t header_count;
};

/*
 * Finds the first rule that matches, or NULL. Origins differ in how they read a path, so a request
 * fails with 400 if another reading of it would meet another rule. So does one that takes a regex
 * past its limits.
 */
int rules_select(const struct rule *rules, size_t count, const struct rule_request *request,
                 const struct rule **ret, struct error *err);
