/* The keeper's checks, with the test in the place of a gateway that has been taken over. */
#include "unit.h"

#include <poll.h>

#include "egress/journal.h"
#include "egress/requests.h"
#include "http/tcp.h"

#define ALL "'policy':{'mode':'allow-all'}"
#define OPENED ",'opened':'127.0.0.0/8'"

static int listener;
static uint16_t port;

static void listen_on_loopback(void)
{
    struct error err;
    struct tcp_address address;
    char bound[TCP_ADDRESS_SIZE];
    assert_ok(tcp_resolve("127.0.0.1:0", &address, &err));
    listener = tcp_listen(&address, bound, &err);
    assert_true(listener >= 0);
    port = (uint16_t)strtol(strchr(bound, ':') + 1, NULL, 10);
}

/* The address is always our own listener's. Returns the reply's kind. */
static enum reply_kind ask(const char *members, enum request_kind kind, const char *name)
{
    struct error err;
    auto_json *source = parse_json(PATH("{%s}", members));
    auto_network network = network_parse(source, &err);
    check(network, "%s", err.message);
    struct request request = {kind, 7, .port = port};
    if (!*name)
        request.address = address_of_ipv4(0x7f000001);
    memcpy(request.name, name, MIN(strlen(name), sizeof request.name));
    struct reply reply;
    auto_fd fd = request_answer(network, &request, &reply);
    assert_int_equal(reply.id, 7);
    assert_int_equal(fd >= 0, reply.kind == REPLY_DONE);
    bool connects = fd >= 0 && kind != REQUEST_DATAGRAMS;
    assert_int_equal(io_wait(listener, POLLIN, connects ? SOON : 0) == 0, connects);
    if (connects)
        close(tcp_accept(listener));
    return reply.kind;
}

static void only_the_operator_opens_the_host(void **state)
{
    listen_on_loopback();
    assert_int_equal(ask(ALL OPENED, REQUEST_STREAM, ""), REPLY_DONE);
    assert_int_equal(ask(ALL OPENED, REQUEST_DATAGRAMS, ""), REPLY_DONE);
    const char *const closed[] = {
        ALL,
        ALL ",'private':{'ranges':['127.0.0.0/8']}",
        "'policy':{'subnets':{'allow':['127.0.0.0/8']}}",
        "'policy':{'allow':['*'],'subnets':{'deny':['127.0.0.1/32']}}" OPENED,
        PATH(ALL OPENED ",'closedPorts':[%d]", port),
    };
    for (EACH(members, closed))
        check(ask(*members, REQUEST_STREAM, "") == REPLY_DENIED, "%s let it through", *members);
    close(listener);
}

static void a_gateway_gets_no_more_than_the_policy_allows(void **state)
{
    listen_on_loopback();
    const char *url = PATH("https://127.0.0.1:%d/in", port);
    const char *members = PATH("'policy':{'allow':{'a.test':[{'forwardURL':'%s'}]}}" OPENED, url);
    auto_buf endless = {0};
    add_repeated(&endless, 'a', 4096);
    assert_int_equal(ask(members, REQUEST_FORWARD, url), REPLY_DONE);
    const struct {
        enum request_kind kind;
        const char *name;
    } requests[] = {
        {REQUEST_STREAM, ""},
        {REQUEST_DATAGRAMS, ""},
        {REQUEST_STREAM, "localhost"},
        {REQUEST_STREAM, "127.0.0.1"},
        {REQUEST_STREAM, endless.data},
        {REQUEST_DATAGRAMS, "a.test"},
        {REQUEST_ADDRESSES, "localhost"},
        {REQUEST_RECORDS, "a.test .localhost"},
        {REQUEST_FORWARD, PATH("%s2", url)},
        {REQUEST_TOKEN, PATH("%s2", url)},
        {REQUEST_APPLIED, ""},
    };
    for (EACH(it, requests))
        check(ask(members, it->kind, it->name) == REPLY_DENIED, "request %td", it - requests);
    close(listener);
}

static size_t count_objects(const char *path, size_t max, const char *last_has)
{
    auto_buf content = {0};
    assert_ok(file_read(path, max, &content));
    size_t count = 0;
    const char *last = "";
    for (char *rest = content.data, *line; *(line = strsep(&rest, "\n")); count++) {
        auto_json *entry = json_parse_object(bytes_of_text(last = line));
        check(entry, "%s is no JSON", line);
    }
    assert_contains(last, last_has);
    return count;
}

static void the_log_is_bounded_whatever_it_is_given(void **state)
{
    struct journal journal = {"log", "used"};
    for (int i = 0; i < 12000; i++) {
        struct event event = {.need = NEEDS_DOMAIN};
        TEXT_COPY(event.name, PATH("n%d.test", i / 2));
        if (i < 256)
            memset(&event, i, sizeof event);
        TEXT_COPY(event.rule, PATH("%0200d", i));
        journal_add(&journal, &event);
        if (i == 255)
            assert_int_equal(count_objects("log", MIB, "\"seq\":256,"), 256);
    }
    count_objects("log", MIB, "\"seq\":12000,");
    count_objects("log.old", MIB, "seq");
    assert_in_range(count_objects("used", MIB, "overflow"), 4096, 4098);
    close(journal.log_fd);
    json_decref(journal.used);
}

RUN_TESTS(TEST(only_the_operator_opens_the_host),
          TEST(a_gateway_gets_no_more_than_the_policy_allows),
          TEST_IN_SCRATCH(the_log_is_bounded_whatever_it_is_given))
