#include "api/browser.h"

#include <arpa/inet.h>
#include <strings.h>

#include "api/forward.h"
#include "base/text.h"
#include "http/envelope.h"
#include "http/reply.h"
#include "http/request.h"

/* With any port, which a tunnel may change. */
static bool is_own_host(const struct call *call, const char *host)
{
    struct url own;
    struct error ignored;
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1 ||
           strcasecmp(host, "localhost") == 0 ||
           (url_parse(call_server_url(call), &own, &ignored) == 0 &&
            strcasecmp(host, own.host) == 0);
}

int browser_check_host(const struct call *call, struct error *err)
{
    const char *host = http_header(call->conn, "host");
    struct url asked;
    if (host && url_parse(PATH("http://%s", host), &asked, err) == 0 &&
        is_own_host(call, asked.host))
        return 0;
    return fail(err, 403, "forbidden",
                "the dashboard is served only at an address, localhost, or the host of public-url");
}

static bool is_own_origin(const struct call *call, const char *origin)
{
    const char *scheme = http_client_uses_tls(call->conn) ? "https" : "http";
    if (strcasecmp(origin, PATH("%s://%s", scheme, http_header(call->conn, "host"))) == 0)
        return true;
    /* A proxy may have changed the scheme and the host. */
    struct url own, given;
    struct error ignored;
    return url_parse(call_server_url(call), &own, &ignored) == 0 &&
           url_parse(origin, &given, &ignored) == 0 && own.secure == given.secure &&
           strcasecmp(own.address, given.address) == 0;
}

int browser_check_origin(const struct call *call, struct error *err)
{
    if (browser_check_host(call, err) < 0)
        return -1;
    const char *origin = http_header(call->conn, "origin");
    const char *site = http_header(call->conn, "sec-fetch-site");
    if ((origin && !is_own_origin(call, origin)) || (site && !text_equal(site, "same-origin")))
        return fail(err, 403, "forbidden", "only the dashboard's own page may use a sign-in");
    return 0;
}

bool browser_redirect(const struct call *call, const char *target)
{
    const char *accepted = http_header(call->conn, "accept");
    if (call->conn->parser.method != HTTP_GET || !accepted || !strstr(accepted, "text/html") ||
        (!text_equal(target, "/") && !text_equal(target, "/dashboard/")))
        return false;
    http_reply(call->conn, 302, "text/plain", "Location: /dashboard\r\n", (struct bytes){0});
    return true;
}
