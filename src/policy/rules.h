/* A domain's rules: which one a request meets, and what that asks for. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define RULE_HEADERS_MAX 64
#define HEADER_NAME_MAX 256
#define HEADER_VALUE_MAX (16 * KIB)
#define RESPONSE_BODY_MAX (128 * KIB)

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

/* The rule points into `value`. It starts as zeros, and needs rule_free even after a failure. */
int rule_parse(struct rule *rule, const json_t *value, const char *field, struct error *err);
void rule_free(struct rule *rule);

/* Whether a transform may set such a header. An error names `field`, and never has the value. */
int rule_check_header(const char *name, const char *value, const char *field, struct error *err);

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
