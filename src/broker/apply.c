#include "broker/apply.h"

#include <stdio.h>
#include <strings.h>

#include "base/encoding.h"
#include "broker/screen.h"
#include "http/request.h"

enum {
    FORWARDED_HOST,
    FORWARDED_SCHEME,
    FORWARDED_PORT,
    FORWARDED_PATH,
    FORWARDED_TOKEN,
    FORWARDED_COUNT
};

static const char *const forwarded_names[FORWARDED_COUNT] = {
    [FORWARDED_HOST] = "vercel-forwarded-host",      [FORWARDED_SCHEME] = "vercel-forwarded-scheme",
    [FORWARDED_PORT] = "vercel-forwarded-port",      [FORWARDED_PATH] = "vercel-forwarded-path",
    [FORWARDED_TOKEN] = "vercel-sandbox-oidc-token",
};

bool rule_sets_field(const struct rule *rule, const char *name)
{
    if (rule && rule->action == RULE_FORWARD)
        for (size_t i = 0; i < FORWARDED_COUNT; i++)
            if (field_names_alike(name, forwarded_names[i]))
                return true;
    if (rule && rule->action == RULE_TRANSFORM)
        for (size_t i = 0; i < rule->header_count; i++)
            if (field_names_alike(name, rule->headers[i].name))
                return true;
    return false;
}

static bool is_replaced(const char *name, const void *rule)
{
    return rule_sets_field(rule, name);
}

void apply_to_trailers(struct exchange *exchange)
{
    fields_drop_if(&exchange->request.trailers, is_replaced, exchange->rule);
}

static int select_rule(struct exchange *exchange, struct error *err)
{
    struct bytes rest = buf_bytes(&exchange->request.fields);
    auto_free struct header *headers = must(calloc(fields_count(rest) + 2, sizeof(*headers)));
    headers[0] = (struct header){"host", exchange->host.data};
    struct rule_request request = {exchange->method, exchange->request.line.data, headers, 1};
    while (fields_next(&rest, &headers[request.header_count]))
        request.header_count++;
    const struct domain *domain = exchange->all->flow->domain;
    return rules_select(domain->rules, domain->rule_count, &request, &exchange->rule, err);
}

static void set_host(struct exchange *exchange, const char *host)
{
    buf_clear(&exchange->host);
    buf_add_text(&exchange->host, host);
}

static void transform(struct exchange *exchange)
{
    const struct rule *rule = exchange->rule;
    for (const struct header *it = rule->headers; it < rule->headers + rule->header_count; it++) {
        if (strcasecmp(it->name, "host") == 0)
            set_host(exchange, it->value);
        else
            fields_add(&exchange->request.fields, it->name, it->value);
    }
}

/* Whether a server could find a ".." segment in the path. Some decode first, or split at \ or ;. */
static bool may_climb(const char *target)
{
    auto_free char *path = must(strndup(target, strcspn(target, "?")));
    if (!percent_decode(path))
        return true;
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if (strchr("/\\", dots[-1]) && strchr("/\\;", dots[2]))
            return true;
    return false;
}

static int forward(struct exchange *exchange, struct error *err)
{
    const struct broker_flow *flow = exchange->all->flow;
    struct message *request = &exchange->request;
    if (request->line.data[0] != '/' || may_climb(request->line.data))
        return fail_input(err, "the request's path could lead out of the rule's forwardURL");

    struct url url;
    auto_buf token = {0};
    if (url_parse(exchange->rule->forward_url, &url, err) < 0)
        return fail(err, 502, "bad_gateway", "the rule's forwardURL is malformed");
    if (flow->host->token(flow->flow, exchange->rule->forward_url, &token, err) < 0) {
        err->status = 502;
        return fail_context(err, "sign the token for the forwardURL");
    }

    char port[8];
    snprintf(port, sizeof(port), "%u", flow->port);
    const char *values[FORWARDED_COUNT] = {
        [FORWARDED_HOST] = flow->name,
        [FORWARDED_SCHEME] = "https",
        [FORWARDED_PORT] = port,
        [FORWARDED_PATH] = request->line.data,
        [FORWARDED_TOKEN] = buf_text(&token),
    };
    for (size_t i = 0; i < FORWARDED_COUNT; i++)
        fields_add(&request->fields, forwarded_names[i], values[i]);
    set_host(exchange, url.authority);

    size_t base_len = strlen(url.path);
    while (base_len > 0 && url.path[base_len - 1] == '/')
        base_len--;
    auto_buf target = request->line;
    request->line = (struct buf){0};
    buf_add(&request->line, url.path, base_len);
    buf_add(&request->line, target.data, target.len);
    return 0;
}

static int rewrite(struct exchange *exchange, struct error *err)
{
    if (strcasecmp(exchange->method, "TRACE") == 0 || strcasecmp(exchange->method, "TRACK") == 0)
        return fail(err, 405, "method_not_allowed", "%s would echo the headers that a rule adds",
                    exchange->method);
    fields_drop_if(&exchange->request.fields, is_replaced, exchange->rule);
    if (exchange->rule->action == RULE_FORWARD)
        return forward(exchange, err);
    transform(exchange);
    return 0;
}

void apply_rules(struct exchange *exchange)
{
    struct error err;
    exchange->request.has_head = true;
    if (screen_request(exchange, &err) < 0 || select_rule(exchange, &err) < 0) {
        exchange_refuse(exchange, &err);
        return;
    }
    const struct rule *rule = exchange->rule;
    if (rule && rule->action == RULE_RESPOND) {
        exchange_answer(exchange, rule);
    } else if (rule && rewrite(exchange, &err) < 0) {
        exchange_refuse(exchange, &err);
        return;
    } else {
        exchange_enqueue(exchange);
    }
    if (rule)
        exchange_report(exchange, false, NULL);
}
