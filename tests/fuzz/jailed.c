/* What a VMM or a gateway says to its keeper, which is outside the jail, once a guest has it. */
#include <sys/socket.h>

#include "base/file.h"
#include "egress/dial.h"
#include "egress/lookup.h"
#include "egress/requests.h"
#include "engine/firecracker_api.h"
#include "engine/qmp.h"
#include "support/fuzz.h"

#define FORWARD_URL "https://proxy.test:8443/in"
#define FORWARD_PORT 8443

static struct network *network;

static void open_target(void)
{
    static const char source[] =
        "{\"policy\":{\"allow\":{\"a.test\":[{\"forwardURL\":\"" FORWARD_URL "\"}],"
        "\"*.b.test\":[]},\"subnets\":{\"allow\":[\"192.0.2.0/24\"]}}}";
    struct error err;
    auto_json *parsed = json_parse_object(bytes_of_text(source));
    SUCCEEDS((network = network_parse(parsed, &err)) ? 0 : -1, &err);
}

/* The policy above, without the code that reads policies. */
static bool is_allowed(const char *name)
{
    size_t len = strlen(name), suffix = strlen(".b.test");
    return strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == len &&
           (text_equal(name, "a.test") ||
            (len > suffix && text_equal(name + len - suffix, ".b.test")));
}

/* These take the place of all that would reach another host. */
__typeof__(dial_address) __wrap_dial_address;
__typeof__(dial_name) __wrap_dial_name;
__typeof__(lookup_addresses) __wrap_lookup_addresses;
__typeof__(lookup_records) __wrap_lookup_records;

static uint32_t kind_asked;

int __wrap_dial_address(const struct network *used, int type, struct address address,
                        const char *name, uint16_t port, struct reply *reply)
{
    INVARIANT(text_after(ADDRESS_TEXT(address), "192.0.2.") && (!name || is_allowed(name)));
    return -1;
}

int __wrap_dial_name(const struct network *used, int type, const char *name, uint16_t port,
                     struct reply *reply)
{
    INVARIANT(type == SOCK_STREAM);
    INVARIANT(kind_asked == REQUEST_FORWARD ? text_equal(name, "proxy.test") && port == FORWARD_PORT
                                            : is_allowed(name));
    return -1;
}

void __wrap_lookup_addresses(const struct network *used, const char *name, struct reply *reply)
{
    INVARIANT(is_allowed(name));
}

void __wrap_lookup_records(const struct network *used, const char *name, uint16_t type,
                           struct reply *reply)
{
    INVARIANT(is_allowed(name));
}

static void fuzz_gateway(struct bytes in)
{
    struct request request = {(uint32_t)fuzz_choice(&in, REQUEST_APPLIED + 2), .id = 1};
    request.port = (uint16_t)fuzz_number(&in, 2);
    struct bytes address = fuzz_part(&in), name = fuzz_part(&in);
    memcpy(&request.address, address.at, MIN(address.len, sizeof request.address));
    memcpy(request.name, name.at, MIN(name.len, sizeof request.name));
    kind_asked = request.kind;
    struct reply reply;
    INVARIANT(request_answer(network, &request, &reply) < 0);
    INVARIANT(reply.id == request.id && reply.len < sizeof reply.data);
}

static void check_failure(int result, const struct error *err)
{
    INVARIANT(result == 0 || (*err->message && fuzz_is_printable(err->message)));
}

static void fuzz_qmp(struct bytes in)
{
    auto_fd qemu = -1;
    auto_fd control = fuzz_socket(in, &qemu);
    struct machine machine = {.control_fd = control};
    struct qmp_migration migration;
    struct error err;
    int result = qmp_call(&machine, "stop", NULL, &err);
    if (result == 0)
        result = qmp_begin_migration(&machine, "migrate", "fd:state", &migration, &err);
    if (result == 0)
        result = qmp_await_migration(&machine, &migration, &err);
    check_failure(result, &err);
    buf_free(&machine.control_input);
}

static void fuzz_firecracker(struct bytes in)
{
    auto_fd firecracker = -1;
    auto_conn api = http_conn_new(fuzz_socket(in, &firecracker), HTTP_RESPONSE);
    struct machine machine = {.api = api};
    struct error err;
    int result = 0;
    for (int calls = 0; calls < 2 && result == 0; calls++)
        result = firecracker_call(&machine, "PUT", "/actions", json_object(), &err);
    check_failure(result, &err);
}

static void fuzz_console(struct bytes in)
{
    auto_fd guest = -1;
    struct console console = {fuzz_socket(in, &guest)};
    fd_drop(&guest);
    struct error err;
    SUCCEEDS(console_watch(&console, -1, -1, &err), &err);
    console_finish(&console);
    INVARIANT(console.len < sizeof console.tail && strlen(console.tail) == console.len);
    int result = fail_internal(&err, "the machine ended");
    console_quote(&console, &err);
    check_failure(result, &err);
}

FUZZ_TARGET("jailed", open_target, fuzz_gateway, fuzz_qmp, fuzz_firecracker, fuzz_console)
