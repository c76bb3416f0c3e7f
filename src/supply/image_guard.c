#include "supply/image_guard.h"

#include <poll.h>

#include "base/io.h"
#include "egress/dial.h"
#include "http/tcp.h"

const void *image_guard_new(const json_t *uplink, struct error *err)
{
    auto_json *source = json_deep_copy(uplink);
    json_object_set_new(source, "policy", JSON("{ss}", "mode", "allow-all"));
    return network_parse(source, err);
}

int image_guard_dial(const void *guard, const struct url *url, struct error *err)
{
    struct reply reply = {0};
    struct address address;
    char name[HOST_NAME_SIZE];
    auto_fd fd = -1;
    if (address_parse(url->host, &address))
        fd = dial_address(guard, SOCK_STREAM, address, NULL, url->port, &reply);
    else if (name_normalise(bytes_of_text(url->host), name))
        fd = dial_name(guard, SOCK_STREAM, name, url->port, &reply);
    else
        return fail(err, 403, "forbidden", "%s is not a host's name", url->host);
    if (fd < 0 && reply.kind == REPLY_DENIED)
        return fail(err, 403, "forbidden",
                    "%s is at a closed address; an admin can pull from there, or add the registry "
                    "to trusted-registries",
                    url->authority);
    if (fd < 0)
        return fail_passing(err, "connect to %s: %s", url->authority, reply.data);
    int cause =
        io_wait(fd, POLLOUT, deadline_in(PATIENCE_MS)) < 0 ? errno : tcp_connect_failure(fd);
    return cause ? fail_passing(err, "connect to %s: %s", url->authority, strerror(cause))
                 : fd_take(&fd);
}
