#include "daemon/listeners.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "http/request.h"
#include "http/tcp.h"
#include "http/tls.h"

#define DEFAULT_LISTEN "127.0.0.1:7263"
#define ANY_PORT_LISTEN "127.0.0.1:0"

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

static int set_url(const struct settings *settings, const char *bound, struct listeners *listeners,
                   struct error *err)
{
    if (*settings->public_url) {
        struct url url;
        if (url_parse(settings->public_url, &url, err) < 0)
            return fail_context(err, "public-url");
        const char *origin = PATH("%s://%s", url.secure ? "https" : "http", url.authority);
        if (strlen(url.path) > 1 || !TEXT_COPY(listeners->url, origin))
            return fail_input(err, "public-url must be a scheme, a host and a port, with no path");
        return 0;
    }
    /* "Every address" is not one that a client can dial. */
    bool is_any = text_after(bound, "0.0.0.0:") || text_after(bound, "[::]:");
    TEXT_COPY(listeners->url,
              PATH("%s://%s%s", listeners->tls ? "https" : "http", is_any ? "localhost" : "",
                   is_any ? strrchr(bound, ':') : bound));
    return 0;
}

int listeners_open(const struct home *home, const struct settings *settings, struct listeners *ret,
                   struct error *err)
{
    if (!*settings->tls_cert != !*settings->tls_key)
        return fail_input(err, "tls-cert and tls-key must be set together");
    if (*settings->tls_cert &&
        !(ret->tls = tls_server_context(settings->tls_cert, settings->tls_key, err)))
        return -1;
    char bound[TCP_ADDRESS_SIZE];
    ret->tcp =
        open_tcp(settings, ret->tls || text_equal(settings->listen_insecure, "yes"), bound, err);
    if (ret->tcp < 0 || set_url(settings, bound, ret, err) < 0)
        return -1;

    ret->home_fd = open(home->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    unlinkat(ret->home_fd, HOME_SOCKET_NAME, 0);
    ret->local = unix_listen(ret->home_fd, HOME_SOCKET_NAME);
    return ret->local < 0 ? fail_internal(err, "listen in %s: %m", home->state) : 0;
}

void listeners_close(struct listeners *listeners)
{
    if (listeners->local >= 0)
        unlinkat(listeners->home_fd, HOME_SOCKET_NAME, 0);
    fd_drop(&listeners->tcp);
    fd_drop(&listeners->local);
    fd_drop(&listeners->home_fd);
}
