#include "unit.h"

#include "broker/screen.h"

struct request {
    const char *method, *target, *hosts[2];
};

static const struct broker_flow flow = {.name = "api.test", .port = 8443};
static struct exchanges all = {.flow = &flow};

#define auto_exchange CLEANUP(exchange_abandon) struct exchange *

static struct exchange *exchange_of(const struct request *request)
{
    struct exchange *exchange = exchange_new(&all);
    TEXT_COPY(exchange->method, request->method);
    buf_add_text(&exchange->request.line, request->target);
    for (size_t i = 0; i < ARRAY_LEN(request->hosts) && request->hosts[i]; i++)
        fields_add(&exchange->request.fields, "hOst", request->hosts[i]);
    exchange->request.ended = true;
    return exchange;
}

static void the_target_and_the_host_get_one_form(void **state)
{
    static const struct {
        struct request request;
        const char *target, *host;
    } cases[] = {
        {{"GET", "/a?b", {"api.test:8443"}}, "/a?b", "api.test:8443"},
        {{"GET", "//a", {"API.Test."}}, "//a", "api.test"},
        {{"GET", "/", {"api.test", "api.test"}}, "/", "api.test"},
        {{"OPTIONS", "*", {"api.test"}}, "*", "api.test"},
        {{"OPTIONS", "https://api.test"}, "*", "api.test"},
        {{"OPTIONS", "https://api.test/"}, "/", "api.test"},
        {{"GET", "HTTPS://api.test/a", {"api.test"}}, "/a", "api.test"},
        {{"GET", "https://api.test:8443"}, "/", "api.test:8443"},
        {{"GET", "https://api.test?a=/b"}, "/?a=/b", "api.test"},
    };
    for (EACH(it, cases)) {
        auto_exchange exchange = exchange_of(&it->request);
        struct error err;
        check(screen_request(exchange, &err) == 0, "%s: %s", it->request.target, err.message);
        assert_string_equal(exchange->request.line.data, it->target);
        assert_string_equal(exchange->host.data, it->host);
        assert_int_equal(exchange->request.fields.len, 0);
    }
}

static void a_request_that_could_be_for_another_place_is_refused(void **state)
{
    static const struct {
        struct request request;
        int status;
    } cases[] = {
        {{"GET", "/", {"other.test"}}, 421},
        {{"GET", "/", {""}}, 421},
        {{"GET", "/", {"api.test:443"}}, 421},
        {{"GET", "/", {"api.test:"}}, 421},
        {{"GET", "/", {"api.test:8443@other.test"}}, 421},
        {{"GET", "/", {"api.test.."}}, 421},
        {{"GET", "/", {"api.test, other.test"}}, 421},
        {{"GET", "/", {"api.test", "other.test"}}, 421},
        {{"GET", "/", {"other.test", "api.test"}}, 421},
        {{"GET", "https://other.test/", {"api.test"}}, 421},
        {{"GET", "https://api.test/", {"other.test"}}, 421},
        {{"GET", "https://api.test\\@other.test/", {"api.test"}}, 421},
        {{"GET", "https://", {"api.test"}}, 421},
        {{"GET", "/"}, 400},
        {{"GET", "", {"api.test"}}, 400},
        {{"GET", "*", {"api.test"}}, 400},
        {{"GET", "@other.test/", {"api.test"}}, 400},
        {{"GET", "http://api.test/", {"api.test"}}, 400},
        {{"GET", "/a#/../b", {"api.test"}}, 400},
        {{"GET", "/a HTTP/1.1", {"api.test"}}, 400},
        {{"GET /a", "/", {"api.test"}}, 400},
        {{"", "/", {"api.test"}}, 400},
        {{"connect", "/", {"api.test"}}, 405},
    };
    for (EACH(it, cases)) {
        auto_exchange exchange = exchange_of(&it->request);
        struct error err = {0};
        check(screen_request(exchange, &err) < 0 && err.status == it->status, "case %td: %d",
              it - cases, err.status);
    }
}

static void only_fields_for_the_origin_are_left(void **state)
{
    static const struct {
        const char *method;
        struct bytes given, left;
    } cases[] = {
        {"GET", BYTES_INIT("Connection\0a ,B\0A\0x\0b\0x\0ab\0x\0connection\0c\0C\0x\0"),
         BYTES_INIT("ab\0x\0")},
        {"GET", BYTES_INIT("Transfer_Encoding\0x\0Content_Length\0x\0Keep-Alive\0x\0TE\0gzip\0"),
         BYTES_INIT("")},
        {"GET", BYTES_INIT("te\0gzip, Trailers\0"), BYTES_INIT("TE\0trailers\0")},
        {"GET", BYTES_INIT("Connection\0upgrade\0Upgrade\0h2c, WebSocket\0"),
         BYTES_INIT("Upgrade\0websocket\0")},
        {"POST", BYTES_INIT("Connection\0upgrade\0Upgrade\0websocket\0"), BYTES_INIT("")},
        {"GET", BYTES_INIT("Upgrade\0websocket\0"), BYTES_INIT("")},
    };
    for (EACH(it, cases)) {
        auto_exchange exchange = exchange_of(&(struct request){it->method, "/", {"api.test"}});
        struct buf *fields = &exchange->request.fields;
        struct error err;
        buf_add(fields, it->given.at, it->given.len);
        assert_int_equal(screen_request(exchange, &err), 0);
        check(fields->len == it->left.len && memcmp(fields->data, it->left.at, fields->len) == 0,
              "case %td", it - cases);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_target_and_the_host_get_one_form),
        cmocka_unit_test(a_request_that_could_be_for_another_place_is_refused),
        cmocka_unit_test(only_fields_for_the_origin_are_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
