#include "broker/screen.h"

#include <strings.h>

#include "base/text.h"
#include "policy/shape.h"

/* Checks one of the places where a request names its host, and makes that the exchange's. */
static int adopt_authority(struct exchange *exchange, struct bytes authority, struct error *err)
{
    const struct broker_flow *flow = exchange->all->flow;
    const uint8_t *colon = memchr(authority.at, ':', authority.len);
    struct bytes host = {0};
    bytes_take(&authority, colon ? (size_t)(colon - authority.at) : authority.len, &host);

    buf_clear(&exchange->host);
    buf_add_text(&exchange->host, flow->name);
    size_t name_len = exchange->host.len;
    if (colon)
        buf_printf(&exchange->host, ":%u", flow->port);

    char name[HOST_NAME_SIZE];
    if (name_normalise(host, name) && text_equal(name, flow->name) &&
        authority.len == exchange->host.len - name_len &&
        memcmp(authority.at, exchange->host.data + name_len, authority.len) == 0)
        return 0;
    return fail(err, 421, "misdirected_request",
                "the request names another host than %s:%u, which the connection is for",
                flow->name, flow->port);
}

static int screen_hosts(struct exchange *exchange, struct error *err)
{
    struct bytes rest = buf_bytes(&exchange->request.fields);
    for (struct header field; fields_next(&rest, &field);)
        if (strcasecmp(field.name, "host") == 0 &&
            adopt_authority(exchange, bytes_of_text(field.value), err) < 0)
            return -1;
    fields_drop(&exchange->request.fields, "host");
    return exchange->host.len > 0 ? 0 : fail_input(err, "the request names no host");
}

static int screen_target(struct exchange *exchange, struct error *err)
{
    static const char scheme[] = "https://";
    struct buf *target = &exchange->request.line;
    for (size_t i = 0; i < target->len; i++)
        if ((uint8_t)target->data[i] <= ' ' || target->data[i] == 0x7f || target->data[i] == '#')
            return fail_input(err, "the request's target has a character that must be escaped");

    if (strncasecmp(buf_text(target), scheme, strlen(scheme)) == 0) {
        const char *authority = target->data + strlen(scheme);
        size_t len = strcspn(authority, "/?");
        if (adopt_authority(exchange, bytes_of(authority, len), err) < 0)
            return -1;
        bool means_server = !authority[len] && text_equal(exchange->method, "OPTIONS");
        /* An empty path is "/" or "*", which takes the place of the authority's last byte. */
        buf_consume(target, strlen(scheme) + len - (authority[len] != '/'));
        target->data[0] = means_server ? '*' : '/';
    }
    if (buf_text(target)[0] == '/' ||
        (text_equal(buf_text(target), "*") && text_equal(exchange->method, "OPTIONS")))
        return 0;
    return fail_input(err, "the request's target is neither a path nor an https URL");
}

static void screen_fields(struct exchange *exchange)
{
    struct buf *fields = &exchange->request.fields;
    bool takes_trailers = fields_list_has(fields, "te", "trailers");
    /* Any other protocol, such as h2c, would carry requests that no rule sees. */
    exchange->wants_websocket = fields_list_has(fields, "upgrade", "websocket") &&
                                fields_list_has(fields, "connection", "upgrade") &&
                                text_equal(exchange->method, "GET") && exchange->request.ended;
    message_drop_hop_by_hop(&exchange->request);
    if (takes_trailers)
        fields_add(fields, "TE", "trailers");
    if (exchange->wants_websocket)
        fields_add(fields, "Upgrade", "websocket");
}

int screen_request(struct exchange *exchange, struct error *err)
{
    if (!shape_is_token(exchange->method))
        return fail_input(err, "the request's method is malformed");
    if (strcasecmp(exchange->method, "CONNECT") == 0)
        return fail(err, 405, "method_not_allowed", "CONNECT is refused where there are rules");
    if (screen_target(exchange, err) < 0 || screen_hosts(exchange, err) < 0)
        return -1;
    screen_fields(exchange);
    return 0;
}
