#include "net/proxy.h"

#include "base/encoding.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "http/outbound.h"
#include "http/tcp.h"
#include "policy/name.h"

#define ANSWER_MAX (16 * KIB)

static int parse_url(const char *text, struct proxy *proxy, struct error *err)
{
    const char *rest = text_after(text, "http://"), *at = rest ? strrchr(rest, '@') : NULL;
    auto_free char *user = must(strndup(at ? rest : "", at ? (size_t)(at - rest) : 0));
    struct url url;
    /* Nothing of it is quoted, since it may hold a password. */
    if (!rest || url_parse(PATH("http://%s", at ? at + 1 : rest), &url, err) < 0 ||
        strlen(url.path) > 1 || !percent_decode(user) || (at && !strchr(user, ':')))
        return fail_input(err, "upstream-proxy must be like http://[user:password@]host:port");
    proxy->url = url;
    if (at)
        base64_encode(bytes_of_text(user), &proxy->credentials);
    return 0;
}

/* As in no_proxy, "example.com" and ".example.com" both stand for the name and all below it. */
static int add_exception(struct proxy *proxy, const char *text, struct error *err)
{
    static const char setting[] = "upstream-proxy-exceptions";
    char pattern[HOST_NAME_SIZE];
    if (range_parse(text, &(struct range){0}))
        return ranges_add_text(&proxy->excepted_ranges, text, setting, err);
    if (!pattern_normalise(text + (*text == '.'), pattern))
        return fail_input(err, "%s: \"%.100s\" is neither a domain nor a CIDR", setting, text);
    strings_add(&proxy->excepted_names, pattern);
    if (*pattern != '*')
        strings_printf(&proxy->excepted_names, "*.%s", pattern);
    return 0;
}

int proxy_parse(const char *url, const char *exceptions, struct proxy *ret, struct error *err)
{
    auto_proxy proxy = {0};
    if (*url && parse_url(url, &proxy, err) < 0)
        return -1;
    auto_buf words = {0};
    buf_printf(&words, "localhost,127.0.0.0/8,::1,%s", exceptions);
    for (char *rest = words.data, *word; (word = strsep(&rest, ", \t"));)
        if (*word && add_exception(&proxy, word, err) < 0)
            return -1;
    *ret = proxy;
    proxy = (struct proxy){0};
    return 0;
}

void proxy_free(struct proxy *proxy)
{
    buf_free(&proxy->credentials);
    strings_free(&proxy->excepted_names);
    ranges_free(&proxy->excepted_ranges);
}

bool proxy_serves_name(const struct proxy *proxy, const char *name)
{
    for (size_t i = 0; i < proxy->excepted_names.count; i++)
        if (pattern_matches(proxy->excepted_names.items[i], name))
            return false;
    return proxy_is_set(proxy);
}

bool proxy_serves_address(const struct proxy *proxy, struct address address)
{
    return proxy_is_set(proxy) && !ranges_find(&proxy->excepted_ranges, address);
}

/* Takes no byte beyond the head, since the target may be the first to speak. */
static int read_head(int fd, struct buf *head, int64_t deadline)
{
    while (head->len < 4 || !text_equal(head->data + head->len - 4, "\r\n\r\n")) {
        ssize_t n = head->len < ANSWER_MAX ? io_read_some(fd, head, 1, deadline) : 0;
        if (n == 0)
            errno = EPROTO;
        if (n <= 0)
            return -1;
    }
    return 0;
}

int proxy_tunnel(const struct proxy *proxy, int fd, const char *target, int64_t deadline,
                 struct error *err)
{
    auto_buf request = {0};
    auto_buf head = {0};
    buf_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (proxy->credentials.len > 0)
        buf_printf(&request, "Proxy-Authorization: Basic %s\r\n", proxy->credentials.data);
    buf_add_text(&request, "\r\n");
    if (io_write_all(fd, buf_bytes(&request), deadline) < 0 || read_head(fd, &head, deadline) < 0)
        return fail_internal(err, "the upstream proxy did not answer: %m");

    const char *status = text_after(head.data, "HTTP/1.") ? strchr(head.data, ' ') : NULL;
    if (!status || strspn(++status, "0123456789") != 3)
        return fail_internal(err, "the upstream proxy does not speak HTTP");
    if (*status != '2')
        return fail_internal(err, "the upstream proxy answered %.3s%s", status,
                             text_after(status, "407") ? ", and wants other credentials" : "");
    return 0;
}

static bool serves_host(const struct proxy *proxy, const char *host)
{
    struct address address;
    char name[HOST_NAME_SIZE];
    if (address_parse(host, &address))
        return proxy_serves_address(proxy, address);
    return name_normalise(bytes_of_text(host), name) ? proxy_serves_name(proxy, name)
                                                     : proxy_is_set(proxy);
}

struct http_conn *proxy_http_connect(const struct proxy *proxy, const struct url *url,
                                     const char *extra_ca, int64_t deadline, struct error *err)
{
    bool tunnels = serves_host(proxy, url->host);
    auto_fd fd = tcp_dial(tunnels ? proxy->url.address : url->address, deadline, err);
    if (fd < 0 || (tunnels && proxy_tunnel(proxy, fd, url->address, deadline, err) < 0))
        return NULL;
    struct tls_trust trust = {.only = "", .extra = extra_ca};
    return http_conn_to(url, fd_take(&fd), trust, deadline, err);
}
