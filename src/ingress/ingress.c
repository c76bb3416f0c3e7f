#include "ingress/ingress.h"

#include <ctype.h>
#include <poll.h>
#include <strings.h>

#include "api/call.h"
#include "api/owners.h"
#include "base/log.h"
#include "base/text.h"
#include "core/keepers.h"
#include "http/envelope.h"
#include "http/exchange.h"
#include "http/heads.h"
#include "http/reply.h"
#include "sandbox/ports.h"

/* A request that is being served. */
struct visit {
    struct visit *next, **link;
    char subdomain[HOST_NAME_SIZE];
    int fd;
};

static pthread_mutex_t visits_lock = PTHREAD_MUTEX_INITIALIZER;
static struct visit *visits;

static void visit_begin(struct visit *visit)
{
    HOLD(&visits_lock);
    visit->next = visits;
    visit->link = &visits;
    if (visits)
        visits->link = &visit->next;
    visits = visit;
}

static void visit_end(struct visit *visit)
{
    HOLD(&visits_lock);
    *visit->link = visit->next;
    if (visit->next)
        visit->next->link = visit->link;
}

void ingress_unpublish(const char *subdomain)
{
    HOLD(&visits_lock);
    for (const struct visit *visit = visits; visit; visit = visit->next)
        if (text_equal(visit->subdomain, subdomain))
            tcp_reset(visit->fd);
}

/* Without the port, and without a final dot. */
static size_t name_length(const char *host)
{
    size_t len = strcspn(host, ":");
    return len > 0 && host[len - 1] == '.' ? len - 1 : len;
}

/* The length of what precedes the ports domain, or 0 if the host is not under it. */
static size_t subdomain_length(const struct core *core, const char *host)
{
    const char *domain = core->port_urls.domain;
    size_t len = name_length(host), domain_len = strlen(domain);
    bool is_under = len > domain_len + 1 && host[len - domain_len - 1] == '.' &&
                    strncasecmp(host + len - domain_len, domain, domain_len) == 0;
    return is_under ? len - domain_len - 1 : 0;
}

bool ingress_owns_host(const struct core *core, const char *host)
{
    /* public-url may give the API a name there, as in sandlot.localhost. */
    const char *own = strchr(core->url, '/') + strlen("//");
    size_t len = name_length(host);
    return subdomain_length(core, host) > 0 &&
           (len != name_length(own) || strncasecmp(host, own, len) != 0);
}

/* What the node that has passed on a visitor's request made of it, or NULL. */
static const json_t *passed_port(const struct http_conn *conn)
{
    return json_object_get(conn->envelope, "port");
}

bool ingress_owns(const struct core *core, const struct http_conn *conn)
{
    if (conn->envelope)
        return passed_port(conn);
    struct bytes rest = buf_bytes(&conn->headers);
    for (const char *name, *value; bytes_take_text(&rest, &name) && bytes_take_text(&rest, &value);)
        if (strcasecmp(name, "host") == 0 && ingress_owns_host(core, value))
            return true;
    return false;
}

/* It is empty, which no port has, unless the host could be a port's. */
static void copy_subdomain(const struct core *core, const char *host, char out[HOST_NAME_SIZE])
{
    size_t len = host ? subdomain_length(core, host) : 0;
    for (size_t i = 0; len < HOST_NAME_SIZE && i < len; i++)
        *out++ = (char)tolower((unsigned char)host[i]);
    *out = '\0';
}

struct destination {
    char session_id[ID_SIZE];
    uint16_t port;
};

/* Makes `guest` a connection to the port. */
static int connect_to_port(struct core *core, const struct visit *visit,
                           const struct destination *to, bool resets, struct http_conn *guest,
                           struct error *err)
{
    auto_link link = link_over(-1);
    if (keeper_request(core, to->session_id,
                       JSON("{ss si sb}", "op", "connect", "port", to->port, "resets", resets),
                       &link, err) < 0)
        return -1;
    struct pollfd fds[] = {{link.fd, POLLIN, 0}, {visit->fd, 0, 0}};
    while (poll(fds, ARRAY_LEN(fds), GUEST_REPLY_MS) < 0 && errno == EINTR)
        continue;
    if (fds[1].revents)
        return fail_input(err, "the connection closed too early");
    auto_json *reply = link_receive(&link, deadline_in(KEEPER_REPLY_MS), err);
    if (!reply && err->status == 400)
        return fail(err, 502, "port_unreachable",
                    "this sandbox began under an older Sandlot; stop it and resume it");
    if (!reply)
        return -1;
    /* The server may have spoken first. */
    buf_add(&guest->input, link.data.data + link.taken, link.data.len - link.taken);
    guest->fd = fd_take(&link.fd);
    return 0;
}

/* That node looks the port up again, and ends the visit if it is unpublished. */
static enum exchange_end pass_to_owner(struct core *core, const struct visit *visit,
                                       const char *node_id, struct http_conn *visitor,
                                       struct error *err)
{
    auto_peer_link link = visitor->envelope ? NULL : owner_connect(core, node_id, err);
    if (!link) {
        error_set(err, 503, NODE_UNREACHABLE, "the sandbox cannot be reached now");
        return EXCHANGE_FAILED;
    }
    auto_json *envelope = envelope_for(visitor);
    json_object_set_new(
        envelope, "port",
        JSON("{ss sb}", "subdomain", visit->subdomain, "secure", core->port_urls.secure));
    return owner_exchange(&link, visitor, envelope, NULL, err);
}

static enum exchange_end forward(struct core *core, const struct visit *visit,
                                 struct http_conn *visitor, struct error *err)
{
    const json_t *passed = passed_port(visitor);
    bool secure = passed ? json_bool_at(passed, "secure") : core->port_urls.secure;
    auto_conn guest = http_conn_new(-1, HTTP_RESPONSE);
    struct destination to;
    char node_id[ID_SIZE];
    if (head_forward_request(visitor, secure, guest, err) < 0 ||
        port_find(core, visit->subdomain, to.session_id, &to.port, err) < 0)
        return EXCHANGE_FAILED;
    if (owner_is_other(core, to.session_id, node_id))
        return pass_to_owner(core, visit, node_id, visitor, err);
    if (connect_to_port(core, visit, &to, head_asks_upgrade(visitor), guest, err) < 0)
        return EXCHANGE_FAILED;
    http_continue(visitor);
    return exchange_run(visitor, guest, err);
}

/* Visitors are strangers, and learn nothing about the host. */
static void refuse(struct http_conn *visitor, struct error *err)
{
    if (err->status == 500) {
        log_line("a published port: %s", err->message);
        error_set(err, 500, "internal", "the server failed; its log says why");
    }
    if (text_equal(err->code, "database_unavailable"))
        error_set(err, err->status, err->code, "the server's database does not answer");
    if (err->status == 410 || err->status == 422)
        error_set(err, 410, "sandbox_stopped",
                  "the sandbox is not running; this URL works again once it is resumed");
    text_make_printable(err->message);
    call_reply_error(&(struct call){.conn = visitor}, err, NULL);
}

bool ingress_serve(struct core *core, struct http_conn *visitor)
{
    struct visit visit = {.fd = visitor->fd};
    if (visitor->envelope)
        TEXT_COPY(visit.subdomain, json_text_at(passed_port(visitor), "subdomain"));
    else
        copy_subdomain(core, http_header(visitor, "host"), visit.subdomain);
    struct error err;
    /* Before the port is looked up, so that it cannot be unpublished in between. */
    visit_begin(&visit);
    enum exchange_end end = forward(core, &visit, visitor, &err);
    visit_end(&visit);
    if (end == EXCHANGE_UNANSWERED)
        error_set(&err, 502, "bad_port_response",
                  "the sandbox's server sent no valid HTTP response: %.200s", err.message);
    if (end == EXCHANGE_FAILED || end == EXCHANGE_UNANSWERED)
        refuse(visitor, &err);
    /* A part of a response must not look like the whole. */
    if (end == EXCHANGE_CUT)
        tcp_reset(visitor->fd);
    return end != EXCHANGE_CUT;
}
