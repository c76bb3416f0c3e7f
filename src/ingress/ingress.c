#include "ingress/ingress.h"

#include <ctype.h>
#include <poll.h>
#include <strings.h>
#include <sys/socket.h>

#include "api/call.h"
#include "base/log.h"
#include "base/text.h"
#include "core/keepers.h"
#include "core/ports.h"
#include "http/reply.h"
#include "http/exchange.h"
#include "http/heads.h"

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

/* Unlike a close, this is safe while another thread uses the socket, and wakes that thread. */
static void reset(int fd)
{
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(fd, SHUT_RDWR);
}

void ingress_unpublish(const char *subdomain)
{
    HOLD(&visits_lock);
    for (const struct visit *visit = visits; visit; visit = visit->next)
        if (text_equal(visit->subdomain, subdomain))
            reset(visit->fd);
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

bool ingress_owns(const struct core *core, const struct http_conn *conn)
{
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

/* Makes `guest` a connection to the port. */
static int connect_to_port(struct core *core, const struct visit *visit, bool resets,
                           struct http_conn *guest, struct error *err)
{
    char session_id[ID_SIZE];
    uint16_t port;
    auto_link link = link_over(-1);
    if (port_find(core, visit->subdomain, session_id, &port, err) < 0 ||
        keeper_request(core, session_id,
                       JSON("{ss si sb}", "op", "connect", "port", port, "resets", resets), &link,
                       err) < 0)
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

static enum exchange_end forward(struct core *core, const struct visit *visit,
                                 struct http_conn *visitor, struct error *err)
{
    auto_conn guest = http_conn_new(-1, HTTP_RESPONSE);
    if (head_forward_request(visitor, core->port_urls.secure, &guest->output, err) < 0 ||
        connect_to_port(core, visit, head_asks_upgrade(visitor), guest, err) < 0)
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
    if (err->status == 410 || err->status == 422)
        error_set(err, 410, "sandbox_stopped",
                  "the sandbox is not running; this URL works again once it is resumed");
    text_make_printable(err->message);
    call_reply_error(&(struct call){.conn = visitor}, err, NULL);
}

bool ingress_serve(struct core *core, struct http_conn *visitor)
{
    struct visit visit = {.fd = visitor->fd};
    copy_subdomain(core, http_header(visitor, "host"), visit.subdomain);
    struct error err;
    /* Before the port is looked up, so that it cannot be unpublished in between. */
    visit_begin(&visit);
    enum exchange_end end = forward(core, &visit, visitor, &err);
    visit_end(&visit);
    if (end == EXCHANGE_FAILED)
        refuse(visitor, &err);
    /* A part of a response must not look like the whole. */
    if (end == EXCHANGE_CUT)
        reset(visitor->fd);
    return end != EXCHANGE_CUT;
}
