/* A client's first bytes. OpenSSL stands for the server that would read them next. */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "gateway/decide.h"
#include "support/fuzz.h"

#define NAME_AT 5 /* in the extension */

static SSL_CTX *server;
static struct policy *policy;

struct reading {
    enum hello kind;
    char name[HOST_NAME_SIZE];
};

static struct reading read_hello(struct bytes data)
{
    struct reading reading = {.name = "stale"};
    reading.kind = hello_parse(data, reading.name);
    return reading;
}

static bool agree(struct reading a, struct reading b)
{
    return a.kind == b.kind && text_equal(a.name, b.name);
}

static int compare_with_server(SSL *tls, int *ret_alert, void *unused)
{
    const struct reading *ours = SSL_get_app_data(tls);
    struct bytes extension = {0}, head;
    char name[HOST_NAME_SIZE] = "";
    if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &extension.at, &extension.len) &&
        bytes_take(&extension, NAME_AT, &head))
        name_normalise(extension, name);
    INVARIANT(text_equal(name, ours->name));
    return SSL_CLIENT_HELLO_RETRY;
}

static void show_to_server(struct bytes data, struct reading *ours)
{
    SSL *tls = must(SSL_new(server));
    SSL_set_app_data(tls, ours);
    SSL_set_bio(tls, BIO_new_mem_buf(data.at, (int)data.len), BIO_new(BIO_s_null()));
    SSL_accept(tls);
    SSL_free(tls);
    ERR_clear_error();
}

static void check_decision(const struct reading *reading)
{
    struct facts facts = {
        .address = address_of_ipv4(0x01020304), .port = 443, .hello = reading->kind};
    TEXT_COPY(facts.sni, reading->name);
    enum action action = decide(policy, &(struct ranges){0}, &facts).action;
    INVARIANT(action == (text_equal(reading->name, "example.com") ? ACTION_PASS_NAME
                         : reading->kind == HELLO_UNSEEN          ? ACTION_INSPECT
                                                                  : ACTION_DENY));
}

static void fuzz_bytes(struct bytes in)
{
    struct reading whole = read_hello(in);
    char again[HOST_NAME_SIZE];
    INVARIANT((whole.kind == HELLO_NAMED) == (*whole.name != '\0'));
    INVARIANT(!*whole.name ||
              (name_normalise(bytes_of_text(whole.name), again) && text_equal(again, whole.name)));
    /* The gateway acts on the first verdict, so later bytes must not change it. */
    for (size_t len = 0; len < in.len; len += 1 + len / 2) {
        struct reading early = read_hello(bytes_of(in.at, len));
        INVARIANT(early.kind == HELLO_UNSEEN || agree(early, whole));
    }
    check_decision(&whole);
    if (whole.kind == HELLO_NAMED || whole.kind == HELLO_NAMELESS)
        show_to_server(in, &whole);
}

static void add_vector(struct buf *out, size_t width, struct bytes content)
{
    buf_add_uint(out, width, content.len);
    buf_add(out, content.at, content.len);
}

static void add_records(struct buf *out, struct bytes message, size_t size)
{
    for (struct bytes piece;
         message.len > 0 && bytes_take(&message, MIN(size, message.len), &piece);) {
        buf_add_text(out, "\x16\x03\x01");
        add_vector(out, 2, piece);
    }
}

/* "n" and a name is that name's extension. Any other begins with its type. */
static void add_extension(struct buf *out, struct bytes part)
{
    uint64_t type = fuzz_number(&part, 1);
    buf_add_uint(out, 2, type == 'n' ? TLSEXT_TYPE_server_name : type);
    if (type == 'n') {
        buf_add_uint(out, 2, NAME_AT + part.len);
        buf_add_uint(out, 2, NAME_AT - 2 + part.len);
        buf_add_uint(out, 1, 0);
    }
    add_vector(out, 2, part);
}

/* A record size, and then extensions, of which we make a hello whose lengths are right. */
static void fuzz_extensions(struct bytes in)
{
    size_t record_size = 4 + fuzz_number(&in, 1);
    auto_buf extensions = {0};
    auto_buf body = {0};
    auto_buf message = {0};
    auto_buf whole = {0};
    auto_buf cut = {0};
    while (in.len > 0)
        add_extension(&extensions, fuzz_part(&in));
    buf_printf(&body, "\3\3%32s", "");
    buf_add(&body, "\0\0\2\x13\1\1\0", 7);
    add_vector(&body, 2, buf_bytes(&extensions));
    buf_add_text(&message, "\1");
    add_vector(&message, 3, buf_bytes(&body));
    add_records(&whole, buf_bytes(&message), 16 * KIB);
    add_records(&cut, buf_bytes(&message), record_size);
    INVARIANT(agree(read_hello(buf_bytes(&whole)), read_hello(buf_bytes(&cut))));
    fuzz_bytes(buf_bytes(&cut));
}

static void open_target(void)
{
    struct error err;
    auto_json *source = JSON("{s[s]}", "allow", "example.com");
    policy = must(policy_parse(source, "policy", &err));
    server = must(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_client_hello_cb(server, compare_with_server, NULL);
}

FUZZ_TARGET("hello", open_target, fuzz_bytes, fuzz_extensions)
