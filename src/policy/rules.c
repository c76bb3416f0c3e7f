#include "policy/rules.h"

#include <strings.h>

#include "http/request.h"
#include "policy/match.h"
#include "policy/shape.h"

#define TRANSFORMS_MAX 64

/* These belong to one connection, and the broker writes its own. */
static const char *const connection_headers[] = {
    "connection", "content-length", "keep-alive",        "proxy-connection",
    "te",         "trailer",        "transfer-encoding", "upgrade",
};

static int check_value(const char *value, const char *field, struct error *err)
{
    for (const char *at = value; *at; at++)
        if (((uint8_t)*at < ' ' && *at != '\t') || *at == 0x7f)
            return fail_input(err, "%s cannot hold a line break or another control character",
                              field);
    return 0;
}

/* A name that is wrong is not quoted: it may be a whole header line, with its secret. */
static int check_name(const char *name, const char *field, struct error *err)
{
    if (!shape_is_token(name) || strlen(name) > HEADER_NAME_MAX)
        return fail_input(err,
                          "%s has a header name that is not a token of at most %d bytes, such as "
                          "X-Api-Key",
                          field, HEADER_NAME_MAX);
    for (size_t i = 0; i < ARRAY_LEN(connection_headers); i++)
        if (strcasecmp(name, connection_headers[i]) == 0)
            return fail_input(err, "%s cannot set %s, which belongs to the connection", field,
                              name);
    return 0;
}

static int check_host(const char *value, const char *field, struct error *err)
{
    struct url url;
    if (strpbrk(value, "/\\") || url_parse(PATH("https://%s", value), &url, err) < 0)
        return fail_input(err, "%s must be a host, with or without a port", field);
    return 0;
}

int rule_check_header(const char *name, const char *value, const char *field, struct error *err)
{
    if (check_name(name, field, err) < 0)
        return -1;
    const char *inner = PATH("%s[\"%s\"]", field, name);
    if (strlen(value) > HEADER_VALUE_MAX)
        return fail_input(err, "%s can have at most %d bytes", inner, (int)HEADER_VALUE_MAX);
    /* What the SDKs show for a value. A policy that was read back has lost its response rules too.
     */
    if (strcmp(value, "<redacted>") == 0)
        return fail_input(
            err,
            "%s is from a policy that was read back, which has no values; send the whole policy as you wrote it",
            inner);
    return strcasecmp(name, "host") == 0 ? check_host(value, inner, err)
                                         : check_value(value, inner, err);
}

static struct header *find_header(const struct rule *rule, const char *name)
{
    for (size_t i = 0; i < rule->header_count; i++)
        if (strcasecmp(rule->headers[i].name, name) == 0)
            return &rule->headers[i];
    return NULL;
}

/* A later transform overrides an earlier one, but one object cannot say two things. */
static int add_headers(struct rule *rule, const json_t *headers, const char *field,
                       struct error *err)
{
    if (headers && !json_is_object(headers))
        return fail_input(err, "%s must be an object of strings", field);
    const char *name;
    json_t *item;
    json_object_foreach ((json_t *)headers, name, item) {
        if (check_name(name, field, err) < 0)
            return -1;
        const char *value =
            shape_text(item, HEADER_VALUE_MAX, PATH("%s[\"%s\"]", field, name), err);
        if (!value || rule_check_header(name, value, field, err) < 0)
            return -1;
        struct header *header = find_header(rule, name);
        if (header && json_string_value(json_object_get(headers, header->name)) == header->value)
            return fail_input(err, "%s has %s twice", field, name);
        if (!header && rule->header_count == RULE_HEADERS_MAX)
            return fail_input(err, "%s: a rule can set at most %d headers", field,
                              RULE_HEADERS_MAX);
        if (!header) {
            rule->headers =
                must(reallocarray(rule->headers, rule->header_count + 1, sizeof *header));
            header = &rule->headers[rule->header_count++];
        }
        *header = (struct header){name, value};
    }
    return 0;
}

static int parse_transform(struct rule *rule, const json_t *list, const char *field,
                           struct error *err)
{
    rule->action = RULE_TRANSFORM;
    if (shape_array(list, TRANSFORMS_MAX, field, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        const char *item = PATH("%s[%zu]", field, i);
        if (shape_object(value, MEMBERS("headers"), item, err) < 0 ||
            add_headers(rule, shape_member(value, "headers"), PATH("%s.headers", item), err) < 0)
            return -1;
    }
    return 0;
}

static int parse_forward(struct rule *rule, const json_t *value, const char *field,
                         struct error *err)
{
    rule->action = RULE_FORWARD;
    if (!(rule->forward_url = shape_text(value, URL_SIZE - 1, field, err)))
        return -1;
    struct url url;
    if (url_parse(rule->forward_url, &url, err) < 0 || !url.secure || strchr(url.path, '?'))
        return fail_input(err, "%s must be an https:// URL with no user, query or fragment", field);
    return 0;
}

static int parse_content(struct rule *rule, const json_t *value, const char *field,
                         struct error *err)
{
    const json_t *type = shape_member(value, "contentType");
    if (type) {
        const char *inner = PATH("%s.contentType", field);
        if (!(rule->content_type = shape_text(type, HEADER_VALUE_MAX, inner, err)) ||
            check_value(rule->content_type, inner, err) < 0)
            return -1;
        /* It takes the place of a Content-Type among the headers. */
        struct header *twin = find_header(rule, "content-type");
        if (twin)
            *twin = rule->headers[--rule->header_count];
    }
    const json_t *body = shape_member(value, "body");
    const char *text = body ? shape_text(body, RESPONSE_BODY_MAX, PATH("%s.body", field), err) : "";
    if (!text)
        return -1;
    if (body && !type)
        return fail_input(err, "%s.contentType is needed with a body", field);
    if (body && (rule->status == 204 || rule->status == 205 || rule->status == 304))
        return fail_input(err, "%s.body cannot go with the status %d", field, rule->status);
    rule->body = bytes_of_text(text);
    return 0;
}

static int parse_response(struct rule *rule, const json_t *value, const char *field,
                          struct error *err)
{
    rule->action = RULE_RESPOND;
    if (shape_object(value, MEMBERS("statusCode", "headers", "body", "contentType"), field, err) <
        0)
        return -1;
    int64_t status;
    if (!json_to_int(shape_member(value, "statusCode"), &status) || status < 200 || status > 599)
        return fail_input(err, "%s.statusCode must be an integer from 200 to 599", field);
    rule->status = (int)status;
    if (add_headers(rule, shape_member(value, "headers"), PATH("%s.headers", field), err) < 0)
        return -1;
    return parse_content(rule, value, field, err);
}

int rule_parse(struct rule *rule, const json_t *value, const char *field, struct error *err)
{
    if (shape_object(value, MEMBERS("match", "transform", "forwardURL", "response"), field, err) <
        0)
        return -1;
    const json_t *match = shape_member(value, "match");
    if (match && !(rule->match = match_parse(match, PATH("%s.match", field), err)))
        return -1;
    const json_t *transform = shape_member(value, "transform");
    const json_t *forward = shape_member(value, "forwardURL");
    const json_t *response = shape_member(value, "response");
    if ((transform != NULL) + (forward != NULL) + (response != NULL) != 1)
        return fail_input(err, "%s must have exactly one of transform, forwardURL and response",
                          field);
    if (transform)
        return parse_transform(rule, transform, PATH("%s.transform", field), err);
    if (forward)
        return parse_forward(rule, forward, PATH("%s.forwardURL", field), err);
    return parse_response(rule, response, PATH("%s.response", field), err);
}

void rule_free(struct rule *rule)
{
    match_free(&rule->match);
    free(TAKE(rule->headers));
}

int rules_select(const struct rule *rules, size_t count, const struct rule_request *request,
                 const struct rule **ret, struct error *err)
{
    CLEANUP(path_readings_free) struct path_readings paths = {0};
    for (size_t i = 0; i < count; i++) {
        int result = rules[i].match ? match_test(rules[i].match, request, &paths, err) : 1;
        if (result < 0)
            return -1;
        if (result == 1) {
            *ret = &rules[i];
            return 0;
        }
    }
    *ret = NULL;
    return 0;
}
