#include "daemon/listeners.h"

#include <fcntl.h>
#include <poll.h>

#include "base/io.h"
#include "base/text.h"
#include "http/request.h"
#include "ingress/ingress.h"

#define DEFAULT_LISTEN "127.0.0.1:7263"
#define ANY_PORT_LISTEN "127.0.0.1:0"
#define LEFTOVERS_MS 10000

static int listen_on(const char *text, bool anywhere, char ret_bound[TCP_ADDRESS_SIZE],
                     struct error *err)
{
    struct tcp_address address;
    if (tcp_resolve(text, &address, err) < 0)
        return fail_context(err, "listen");
    if (!anywhere && !tcp_is_loopback(&address))
        return fail_input(err,
                          "listen: %s is not on loopback, so tokens would cross the network in the "
                          "clear; set tls-cert and tls-key, or listen-insecure",
                          text);
    return tcp_listen(&address, ret_bound, err);
}

static int open_tcp(const struct settings *settings, bool anywhere,
                    char ret_bound[TCP_ADDRESS_SIZE], struct error *err)
{
    if (*settings->listen)
        return listen_on(settings->listen, anywhere, ret_bound, err);
    /* Another user or another home may have the usual port. */
    int fd = listen_on(DEFAULT_LISTEN, false, ret_bound, err);
    return fd < 0 && err->status == 409 ? listen_on(ANY_PORT_LISTEN, false, ret_bound, err) : fd;
}

static uint16_t port_of(const char *address)
{
    int64_t port = 0;
    text_to_int(strrchr(address, ':') + 1, 0, UINT16_MAX, &port);
    return (uint16_t)port;
}

static int set_url(struct core *core, bool secure, const char *bound, struct error *err)
{
    const char *public_url = core->host.settings.public_url;
    if (*public_url) {
        struct url url;
        if (url_parse(public_url, &url, err) < 0)
            return fail_context(err, "public-url");
        const char *origin = PATH("%s://%s", url.secure ? "https" : "http", url.authority);
        if (strlen(url.path) > 1 || !TEXT_COPY(core->url, origin))
            return fail_input(err, "public-url must be a scheme, a host and a port, with no path");
        return 0;
    }
    /* "Every address" is not one that a client can dial. */
    bool is_any = text_after(bound, "0.0.0.0:") || text_after(bound, "[::]:");
    TEXT_COPY(core->url, PATH("%s://%s%s", secure ? "https" : "http", is_any ? "localhost" : "",
                              is_any ? strrchr(bound, ':') : bound));
    return 0;
}

/* `prefix` is that of the two settings. Leaves `ret` alone if neither is set. */
static int load_certificate(const char *prefix, const char *certificate, const char *key,
                            struct certificate **ret, struct error *err)
{
    if (!*certificate != !*key)
        return fail_input(err, "%stls-cert and %stls-key must be set together", prefix, prefix);
    return !*certificate || (*ret = certificate_open(prefix, certificate, key, err)) ? 0 : -1;
}

static int add(struct listeners *listeners, struct listener listener)
{
    if (listener.fd >= 0)
        listeners->all[listeners->count++] = listener;
    return listener.fd < 0 ? -1 : 0;
}

static bool is_for_ports(const void *core, const char *name)
{
    return ingress_owns_host(core, name);
}

/* Makes the last listener the ports' one. `bound` is the API's address, and becomes theirs. */
static int open_for_ports(const struct core *core, struct listeners *listeners,
                          char bound[TCP_ADDRESS_SIZE], struct error *err)
{
    const struct settings *settings = &core->host.settings;
    struct certificate *tls = NULL, *api_tls = listeners->all[0].tls;
    if (load_certificate("ports-", settings->ports_tls_cert, settings->ports_tls_key, &tls, err) <
        0)
        return -1;
    if (*settings->ports_listen) {
        struct tcp_address address;
        if (tcp_resolve(settings->ports_listen, &address, err) < 0 ||
            add(listeners,
                (struct listener){tcp_listen(&address, bound, err), tls, .serves_ports = true}) < 0)
            return fail_context(err, "ports-listen");
    } else if (tls && !api_tls) {
        return fail_input(err, "ports-tls-cert needs ports-listen, or tls-cert for the API");
    } else if (tls) {
        certificate_add_choice(api_tls, (struct certificate_choice){tls, is_for_ports, core});
    }
    return 0;
}

static bool is_local(const char *domain)
{
    const char *dot = strrchr(domain, '.');
    return text_equal(dot ? dot + 1 : domain, "localhost");
}

/*
 * Clients take *.localhost for either loopback address. If the other one were free, they would
 * fail there, or find another user's program. A host may well have only one.
 */
static void add_twin(struct listeners *listeners, const char *bound)
{
    bool is_v4 = text_after(bound, "127.0.0.1:") || text_after(bound, "0.0.0.0:");
    if (!is_v4 && !text_after(bound, "[::1]:"))
        return;
    struct error ignored;
    struct listener twin = listeners->all[listeners->count - 1];
    twin.fd = listen_on(PATH("%s:%d", is_v4 ? "[::1]" : "127.0.0.1", port_of(bound)), false,
                        (char[TCP_ADDRESS_SIZE]){0}, &ignored);
    add(listeners, twin);
}

static void set_port_urls(struct core *core, bool secure, const char *bound)
{
    const struct settings *settings = &core->host.settings;
    struct port_urls *urls = &core->port_urls;
    urls->secure = secure;
    urls->port = port_of(bound);
    /* What stands in front of the API's listener stands in front of the ports there too. */
    struct url url;
    struct error ignored;
    if (!*settings->ports_listen && !is_local(urls->domain) &&
        url_parse(core->url, &url, &ignored) == 0) {
        urls->secure = url.secure;
        urls->port = port_of(url.address);
    }
    if (!text_equal(settings->ports_url_scheme, "auto"))
        urls->secure = text_equal(settings->ports_url_scheme, "https");
    if (settings->ports_url_port)
        urls->port = (uint16_t)settings->ports_url_port;
}

/* A name in it need not resolve here. */
static bool can_be_dialled(const char *address)
{
    struct url url;
    return url_parse(PATH("https://%s", address), &url, &(struct error){0}) == 0 &&
           text_equal(url.address, address) && !text_equal(url.host, "0.0.0.0") &&
           !text_equal(url.host, "::");
}

int listen_for_nodes(const struct settings *settings, char ret_bound[TCP_ADDRESS_SIZE],
                     struct error *err)
{
    struct tcp_address address;
    if (tcp_resolve(settings->node_listen, &address, err) < 0)
        return fail_context(err, "node-listen");
    if (tcp_is_wildcard(&address) && !*settings->node_address)
        return fail_input(err, "node-listen is on every address, so node-address must say which "
                               "one the other nodes dial");
    if (*settings->node_address && !can_be_dialled(settings->node_address))
        return fail_input(err, "node-address must be a HOST:PORT that the other nodes can dial");
    int fd = tcp_listen(&address, ret_bound, err);
    return fd < 0 ? fail_context(err, "node-listen") : fd;
}

static int open_for_nodes(struct core *core, struct listeners *listeners, struct error *err)
{
    const struct settings *settings = &core->host.settings;
    if (!*settings->database || !*settings->node_listen)
        return 0;
    char bound[TCP_ADDRESS_SIZE];
    struct listener nodes = {listen_for_nodes(settings, bound, err), .serves_api = true,
                             .serves_ports = true, .serves_nodes = true};
    if (add(listeners, nodes) < 0)
        return -1;
    core->listening_ports[2] = port_of(bound);
    TEXT_COPY(core->node_address, *settings->node_address ? settings->node_address : bound);
    return 0;
}

static int open_local(const struct home *home, struct listeners *listeners, struct error *err)
{
    listeners->home_fd = open(home->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    unlinkat(listeners->home_fd, HOME_SOCKET_NAME, 0);
    struct listener local = {unix_listen(listeners->home_fd, HOME_SOCKET_NAME), .serves_api = true};
    return add(listeners, local) < 0 ? fail_internal(err, "listen in %s: %m", home->state) : 0;
}

/*
 * A child that a killed daemon was starting has that daemon's sockets, though not its lock, until
 * it notices. A connection that waits on one of them ends when they close.
 */
static void await_leftover_sockets(const struct home *home)
{
    auto_fd dir = open(home->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd fd = unix_connect(dir, HOME_SOCKET_NAME);
    if (fd >= 0)
        io_wait(fd, POLLIN, deadline_in(LEFTOVERS_MS));
}

int listeners_open(struct core *core, struct listeners *ret, struct error *err)
{
    const struct settings *settings = &core->host.settings;
    if (!name_normalise(bytes_of_text(settings->ports_domain), core->port_urls.domain))
        return fail_input(err, "ports-domain must be a host name, with no wildcard and no port");

    struct listener api = {.serves_api = true, .serves_ports = !*settings->ports_listen};
    if (load_certificate("", settings->tls_cert, settings->tls_key, &api.tls, err) < 0)
        return -1;
    await_leftover_sockets(&core->host.home);
    char bound[TCP_ADDRESS_SIZE];
    api.fd =
        open_tcp(settings, api.tls || text_equal(settings->listen_insecure, "yes"), bound, err);
    if (add(ret, api) < 0 || set_url(core, api.tls, bound, err) < 0)
        return -1;
    core->listening_ports[0] = port_of(bound);

    if (open_for_ports(core, ret, bound, err) < 0)
        return -1;
    core->listening_ports[1] = api.serves_ports ? 0 : port_of(bound);
    set_port_urls(core, ret->all[ret->count - 1].tls, bound);
    if (is_local(core->port_urls.domain))
        add_twin(ret, bound);
    return open_for_nodes(core, ret, err) < 0 ? -1 : open_local(&core->host.home, ret, err);
}

void listeners_close(struct listeners *listeners)
{
    if (listeners->home_fd >= 0)
        unlinkat(listeners->home_fd, HOME_SOCKET_NAME, 0);
    fd_drop(&listeners->home_fd);
    while (listeners->count > 0)
        fd_drop(&listeners->all[--listeners->count].fd);
}
