/* What the client makes of a store that misbehaves, played by a script on loopback. */
#include <poll.h>

#include "base/thread.h"
#include "http/conn.h"
#include "http/tcp.h"
#include "objects/format.h"
#include "objects/s3.h"
#include "objects/writer.h"
#include "unit.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define PARTIAL "HTTP/1.1 206 Partial Content\r\n"
#define TAGGED OK "ETag: \"tag\"\r\n"
#define NOT_FOUND "HTTP/1.1 404 Not Found\r\n"
#define LISTING(inside) BYTES("<ListBucketResult>" inside "</ListBucketResult>")
#define NO_UPLOADS BYTES("<ListMultipartUploadsResult/>")
#define MORE(token)                                                                                \
    "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"
#define BEGUN                                                                                      \
    BYTES("<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
#define REFUSAL(code) BYTES("<Error><Code>" code "</Code><Message>no\x1b</Message></Error>")
#define BLANK_MS 50

/* A head that has its own blank line is sent as it is. */
struct reply {
    const char *head;
    struct bytes body;
    int blanks; /* that trickle out between the two */
};

/* Gives its replies in order, one on each connection. */
struct store {
    const struct reply *next, *end;
    int listener;
    pthread_t thread;
    struct buf requests; /* a line each */
    struct bucket *bucket;
};

static void answer(struct store *store, struct http_conn *conn)
{
    struct error err;
    if (http_read_head(conn, SOON, &err) < 0 || http_read_body(conn, GIB, SOON, &err) < 0)
        return;
    buf_printf(&store->requests, "%s %s\n", llhttp_method_name(conn->parser.method),
               conn->target.data);
    const struct reply *reply = store->next++;
    bool is_raw = strstr(reply->head, "\r\n\r\n");
    buf_add_text(&conn->output, reply->head);
    if (!is_raw)
        buf_printf(&conn->output, "Connection: close\r\nContent-Length: %zu\r\n\r\n",
                   reply->body.len);
    for (int i = 0; i < reply->blanks && http_flush(conn, SOON) == 0; i++) {
        sleep_ms(BLANK_MS);
        buf_add_text(&conn->output, " ");
    }
    buf_add(&conn->output, reply->body.at, reply->body.len);
    http_flush(conn, SOON);
}

static void *serve(void *argument)
{
    struct store *store = argument;
    while (store->next < store->end && io_wait(store->listener, POLLIN, SOON) == 0) {
        auto_conn conn = http_conn_new(tcp_accept(store->listener), HTTP_REQUEST);
        answer(store, conn);
    }
    shutdown(store->listener, SHUT_RDWR);
    return NULL;
}

static void script_begin(struct store *store, const struct reply *replies, size_t count)
{
    struct tcp_address address;
    char bound[TCP_ADDRESS_SIZE];
    struct error err;
    assert_ok(tcp_resolve("127.0.0.1:0", &address, &err));
    *store = (struct store){replies, replies + count, tcp_listen(&address, bound, &err)};
    put_file("keys", BYTES("[default]\naws_access_key_id=a\naws_secret_access_key=b\n"));
    unsetenv("AWS_PROFILE");
    struct bucket_options options = {PATH("s3://b?endpoint=http://%s", bound), "keys", "", "f"};
    store->bucket = must(bucket_open(&options, &err));
    assert_ok(thread_start(serve, store, &store->thread));
}

/* Every reply must have been asked for. */
static void script_end(struct store *store, const char *requests_end)
{
    pthread_join(store->thread, NULL);
    assert_ptr_equal(store->next, store->end);
    assert_string_equal(store->requests.data + store->requests.len -
                            MIN(strlen(requests_end), store->requests.len),
                        requests_end);
    bucket_close(&store->bucket);
    buf_free(&store->requests);
    fd_drop(&store->listener);
}

static void assert_unavailable(int result, const struct error *err, const char *words)
{
    assert_int_equal(result, -1);
    assert_int_equal(err->status, 503);
    assert_string_equal(err->code, OBJECT_STORE_UNAVAILABLE);
    assert_contains(err->message, words);
}

static void tries_again_after_what_may_pass(void **state)
{
    const struct reply cases[] = {
        {"HTTP/1.1 503 Slow Down\r\n"},
        {"HTTP/1.1 429 Too Many Requests\r\n"},
        {"HTTP/1.1 400 Bad Request\r\n", REFUSAL("RequestTimeout")},
        {"HTTP/1.1 409 Conflict\r\n", REFUSAL("OperationAborted")},
        {OK, BYTES("<html>Sign in</html>")},
        {OK, BYTES("<ListBucketResult><Contents>")},
        {OK "Content-Length: 99\r\n\r\n", LISTING("")},
        {OK "Content-Length: 99999999999\r\n\r\n", LISTING("")},
        {OK "Transfer-Encoding: chunked\r\n\r\nzz\r\n"},
        {"not HTTP\r\n\r\n"},
    };
    for (EACH(it, cases)) {
        struct store store;
        struct error err;
        script_begin(&store, (struct reply[]){*it, {OK "\r\n", LISTING("")}}, 2);
        assert_ok(bucket_check(store.bucket, &err));
        script_end(&store, "GET /b?list-type=2&max-keys=1&prefix=f%2F\n");
    }
}

static int download(struct store *store, struct error *err)
{
    auto_fd fd = open("copy", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return packed_download(store->bucket, "key", "", fd, GIB, err);
}

static void gives_up_on_a_refusal_and_follows_no_redirect(void **state)
{
    const struct reply replies[] = {
        {"HTTP/1.1 403 Forbidden\r\n", REFUSAL("AccessDenied")},
        {"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\n"},
        {NOT_FOUND, BYTES("a proxy's page")},
        {NOT_FOUND, REFUSAL("NoSuchKey")},
    };
    struct store store;
    struct error err;
    script_begin(&store, replies, ARRAY_LEN(replies));
    assert_unavailable(download(&store, &err), &err, "403 AccessDenied: no");
    assert_null(strchr(err.message, '\x1b'));
    assert_unavailable(download(&store, &err), &err, "307");
    assert_unavailable(download(&store, &err), &err, "404");
    assert_int_equal(download(&store, &err), -1);
    assert_int_equal(err.status, 404);
    assert_unavailable(download(&store, &err), &err, "refused");
    script_end(&store, "GET /b/f/key\nGET /b/f/key\nGET /b/f/key\nGET /b/f/key\n");
}

static int note_key(void *context, const char *key, int64_t bytes, struct error *err)
{
    buf_printf(context, "%s=%d ", key, (int)bytes);
    return 0;
}

static void lists_page_by_page_and_not_in_circles(void **state)
{
    const struct reply replies[] = {
        {OK, BYTES("<ListMultipartUploadsResult><Upload><Key>f/u</Key></Upload>"
                   "<IsTruncated>true</IsTruncated><NextKeyMarker>f/u</NextKeyMarker>"
                   "<NextUploadIdMarker>1</NextUploadIdMarker></ListMultipartUploadsResult>")},
        {OK, NO_UPLOADS},
        {OK, LISTING("<Contents><Key>f/a</Key><Size>7</Size></Contents>"
                     "<Contents><Key>f/../b</Key></Contents><Contents><Key>g/c</Key></Contents>"
                     "<Contents></Contents>" MORE("x&amp;\r\ny"))},
        {OK, LISTING("<Contents><Key>f/d</Key><Size>8</Size></Contents>" MORE("x&amp;\r\ny"))},
    };
    struct store store;
    struct error err;
    auto_buf keys = {0};
    script_begin(&store, replies, ARRAY_LEN(replies));
    assert_unavailable(bucket_list(store.bucket, note_key, &keys, &err), &err, "does not advance");
    assert_string_equal(keys.data, "u=0 a=7 d=8 ");
    script_end(&store, "GET /b?key-marker=f%2Fu&prefix=f%2F&upload-id-marker=1&uploads=\n"
                       "GET /b?list-type=2&prefix=f%2F\n"
                       "GET /b?continuation-token=x%26%0D%0Ay&list-type=2&prefix=f%2F\n");
}

static int write_two_parts(struct store *store, struct error *err)
{
    auto_buf content = {0};
    add_repeated(&content, 'x', (size_t)object_part_size(0) + 1);
    auto_object_writer writer = object_writer_new(store->bucket, "key", (int64_t)content.len);
    return object_writer_add(writer, buf_bytes(&content), err) < 0
               ? -1
               : object_writer_finish(writer, err);
}

static void takes_no_200_with_an_error_for_a_completion(void **state)
{
    const struct reply replies[] = {
        {OK, BEGUN},
        {TAGGED},
        {TAGGED},
        {OK, REFUSAL("InternalError")},
        {NOT_FOUND, REFUSAL("NoSuchUpload")},
        {"HTTP/1.1 204 No Content\r\n\r\n"},
    };
    struct store store;
    struct error err;
    script_begin(&store, replies, ARRAY_LEN(replies));
    assert_unavailable(write_two_parts(&store, &err), &err, "dropped the upload");
    script_end(&store,
               "POST /b/f/key?uploadId=u\nPOST /b/f/key?uploadId=u\nDELETE /b/f/key?uploadId=u\n");
}

static void waits_on_blanks_only_while_the_store_may_be_working(void **state)
{
    const struct reply slow = {OK "\r\n", BYTES("<Done/>"), 1500 / BLANK_MS};
    const struct reply replies[] = {slow, slow, {"HTTP/1.1 403 Forbidden\r\n"}};
    struct s3_request request = {"POST", "key", .patience_ms = 1000, .working_ms = 60000,
                                 .document = "Done"};
    struct store store;
    struct error err;
    script_begin(&store, replies, ARRAY_LEN(replies));
    assert_ok(s3_call(store.bucket, &request, &err));
    request.working_ms = 0;
    assert_unavailable(s3_call(store.bucket, &request, &err), &err, "403");
    script_end(&store, "");
}

static void aborts_an_upload_whose_part_is_refused(void **state)
{
    const struct reply replies[] = {
        {OK, BEGUN}, {TAGGED}, {"HTTP/1.1 403 Forbidden\r\n", REFUSAL("QuotaExceeded")}, {OK}};
    struct store store;
    struct error err;
    script_begin(&store, replies, ARRAY_LEN(replies));
    assert_unavailable(write_two_parts(&store, &err), &err, "QuotaExceeded");
    script_end(&store, "&uploadId=u\nDELETE /b/f/key?uploadId=u\n");
}

static void moves_a_small_file_in_one_request_each_way(void **state)
{
    auto_buf object = {0};
    auto_packed_index index = {0};
    struct error err;
    assert_ok(packed_index_begin(5, &index, &err));
    packed_index_write(&index, "key", &object);
    const struct reply replies[] = {{TAGGED}, {OK, buf_bytes(&object)}};
    struct store store;
    script_begin(&store, replies, ARRAY_LEN(replies));
    put_file("file", BYTES("\0\0\0\0\0"));
    auto_fd fd = open("file", O_RDONLY | O_CLOEXEC);
    int64_t stored;
    struct digest checksum;
    assert_ok(packed_upload(store.bucket, "key", fd, &stored, &checksum, &err));
    assert_int_equal(stored, object.len);
    assert_string_equal(checksum.hex, index.checksum.hex);
    assert_ok(download(&store, &err));
    assert_true(file_holds("copy", BYTES("\0\0\0\0\0")));
    script_end(&store, "PUT /b/f/key\nGET /b/f/key\n");
}

/* One piece that does not compress, so the object is a little longer than the first read. */
static void pack_noise(struct buf *file, struct buf *object)
{
    auto_packed_index index = {0};
    auto_buf room = {0};
    struct error err;
    for (; file->len < MIB; buf_grew(file, 256))
        random_fill(buf_reserve(file, 256), 256);
    assert_ok(packed_index_begin(MIB, &index, &err));
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    struct bytes stored = piece_pack(&index, 0, buf_bytes(file), zstd, &room);
    ZSTD_freeCCtx(zstd);
    buf_add(object, stored.at, stored.len);
    packed_index_write(&index, "key", object);
}

static void takes_only_the_range_that_it_asked_for(void **state)
{
    auto_buf file = {0};
    auto_buf object = {0};
    auto_buf chunks = {0};
    pack_noise(&file, &object);
    assert_int_equal(object.len, 1048676);
    buf_add_text(&chunks, "100000\r\n");
    buf_add(&chunks, object.data, MIB);
    buf_add_text(&chunks, "\r\n0\r\n\r\n");
    struct bytes tail = bytes_of(object.data + 100, MIB);
    const struct reply cases[] = {
        {PARTIAL, tail},
        {PARTIAL "Content-Range: bytes 100-1048675/1048676\r\n", tail},
        {PARTIAL "Content-Range: bytes 0-1048575/1048677\r\n", tail},
        {PARTIAL "Content-Range: bytes 0-1048575/1048676\r\nETag: new\r\n", tail},
        {PARTIAL "Content-Range: bytes 0-1048575/1048676\r\n", BYTES("short")},
        {OK, buf_bytes(&object)},
    };
    for (EACH(it, cases)) {
        const struct reply replies[] = {
            {PARTIAL "Content-Range: bytes 100-1048675/1048676\r\nETag: old\r\n", tail},
            *it,
            {PARTIAL "Content-Range: bytes 0-1048575/1048676\r\nTransfer-Encoding: chunked\r\n\r\n",
             buf_bytes(&chunks)},
        };
        struct store store;
        struct error err;
        script_begin(&store, replies, ARRAY_LEN(replies));
        check(download(&store, &err) == 0, "case %td: %s", it - cases, err.message);
        assert_true(file_holds("copy", buf_bytes(&file)));
        script_end(&store, "");
    }
}

RUN_TESTS(TEST_IN_SCRATCH(tries_again_after_what_may_pass),
          TEST_IN_SCRATCH(gives_up_on_a_refusal_and_follows_no_redirect),
          TEST_IN_SCRATCH(lists_page_by_page_and_not_in_circles),
          TEST_IN_SCRATCH(takes_no_200_with_an_error_for_a_completion),
          TEST_IN_SCRATCH(waits_on_blanks_only_while_the_store_may_be_working),
          TEST_IN_SCRATCH(aborts_an_upload_whose_part_is_refused),
          TEST_IN_SCRATCH(moves_a_small_file_in_one_request_each_way),
          TEST_IN_SCRATCH(takes_only_the_range_that_it_asked_for))
