#include "objects/s3.h"

#include <poll.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"
#include "http/outbound.h"
#include "http/tcp.h"
#include "objects/signature.h"
#include "objects/xml.h"

#define CONNECT_MS 3000
/* AWS closes a connection after 20 s. */
#define IDLE_MS 15000
#define ATTEMPTS_MAX 5
#define FIRST_PAUSE_MS 100
/* After this long, only a second attempt is still made. */
#define RETRYING_MS 8000

enum outcome {
    SUCCEEDED,
    FAILED_FOR_NOW,
    FAILED_FOR_GOOD
};

static struct idle_conn take_idle(struct bucket *bucket)
{
    HOLD(&bucket->mutex);
    return bucket->idle_count > 0 ? bucket->idle[--bucket->idle_count] : (struct idle_conn){0};
}

static void keep_idle(struct bucket *bucket, struct http_conn **conn)
{
    buf_free(&(*conn)->body);
    HOLD(&bucket->mutex);
    if (bucket->idle_count < S3_IDLE_MAX)
        bucket->idle[bucket->idle_count++] = (struct idle_conn){TAKE(*conn), deadline_in(IDLE_MS)};
}

void s3_close_idle(struct bucket *bucket)
{
    for (struct idle_conn idle; (idle = take_idle(bucket)).conn;)
        http_conn_free(&idle.conn);
}

static struct http_conn *take_conn(struct bucket *bucket, struct error *err)
{
    for (struct idle_conn idle; (idle = take_idle(bucket)).conn; http_conn_free(&idle.conn))
        if (monotonic_ms() < idle.expiry && io_wait(idle.conn->fd, POLLIN, 0) < 0)
            return idle.conn;

    const struct url *origin = &bucket->place.origin;
    int fd = tcp_dial(origin->address, deadline_in(CONNECT_MS), err);
    struct tls_trust trust = {.only = "", .extra = bucket->extra_ca};
    return fd < 0 ? NULL : http_conn_to(origin, fd, trust, deadline_in(CONNECT_MS), err);
}

static void add_head(const struct bucket_place *place, const struct s3_request *request,
                     const struct s3_credentials *credentials, struct http_conn *conn)
{
    const char *path = request->key ? PATH("%s/%s%s", place->path, place->prefix, request->key)
                                    : (*place->path ? place->path : "/");
    struct signed_request signing = {
        .method = request->method,
        .host = place->origin.authority,
        .path = path,
        .query = request->query ? request->query : "",
        .range = request->range,
        .body = request->body,
        .region = place->region,
        .time = time(NULL),
    };
    auto_buf target = {0};
    buf_printf(&target, "%s%s%s", path, *signing.query ? "?" : "", signing.query);
    http_request_begin(conn, request->method, target.data, signing.host);
    signature_add_headers(&signing, credentials, &conn->output);
    if (text_equal(request->method, "PUT") || text_equal(request->method, "POST"))
        buf_printf(&conn->output, "Content-Length: %zu\r\n", request->body.len);
    buf_add_text(&conn->output, "\r\n");
}

static enum outcome judge_refusal(int status, struct bytes document, struct error *err)
{
    char code[64], words[400];
    XML_TEXT(document, "Code", code);
    XML_TEXT(document, "Message", words);
    error_set(err, 503, OBJECT_STORE_UNAVAILABLE, "it answered %d%s%s%s%s", status,
              *code ? " " : "", code, *words ? ": " : "", words);
    /* Any other 404 may be a proxy's, or mean the bucket, and proves nothing about an object. */
    if (status == 404 && (text_equal(code, "NoSuchKey") || text_equal(code, "NoSuchUpload")))
        error_set(err, 404, "not_found", "it is not in the object store");
    if (status == 416)
        err->status = 416;
    bool may_pass = status < 300 || status >= 500 || status == 408 || status == 429 ||
                    text_equal(code, "RequestTimeout") || text_equal(code, "OperationAborted");
    return may_pass ? FAILED_FOR_NOW : FAILED_FOR_GOOD;
}

static enum outcome take_answer(const struct s3_request *request, struct s3_answer *answer,
                                struct error *err)
{
    int status = answer->conn->parser.status_code;
    if (status < 300 && request->receive) {
        if (request->receive(request->context, answer, err) == 0)
            return SUCCEEDED;
        return err->status == 503 ? FAILED_FOR_NOW : FAILED_FOR_GOOD;
    }
    auto_buf document = {0};
    if (s3_read_document(answer, &document, err) < 0)
        return FAILED_FOR_NOW;
    /* A store sends its 200 before it has put an upload together, and may still fail. */
    if (status >= 300 || (request->document && !xml_has(buf_bytes(&document), request->document)))
        return judge_refusal(status, buf_bytes(&document), err);
    if (request->ret_document) {
        buf_free(request->ret_document);
        *request->ret_document = document;
        document = (struct buf){0};
    }
    return SUCCEEDED;
}

static bool is_reusable(const struct s3_answer *answer)
{
    const struct http_conn *conn = answer->conn;
    return conn->keep_alive && (answer->left == 0 || conn->message_done) && conn->input.len == 0;
}

static enum outcome attempt(struct bucket *bucket, const struct s3_request *request,
                            struct error *err)
{
    /* Reading them each time costs little, and so they can be replaced at any moment. */
    struct s3_credentials credentials;
    if (s3_credentials_read(bucket->credentials_file, &credentials, err) < 0)
        return FAILED_FOR_NOW;
    auto_conn conn = take_conn(bucket, err);
    if (!conn)
        return FAILED_FOR_NOW;
    add_head(&bucket->place, request, &credentials, conn);
    struct s3_answer answer = {
        .conn = conn,
        .patience_ms = request->patience_ms ? request->patience_ms : S3_USUAL_PATIENCE_MS,
        .working_until = deadline_in(request->working_ms),
    };
    if (s3_exchange(&answer, request->body, err) < 0) {
        /* What broke this one has probably broken them too. */
        s3_close_idle(bucket);
        return FAILED_FOR_NOW;
    }
    enum outcome outcome = take_answer(request, &answer, err);
    if (outcome != FAILED_FOR_NOW && is_reusable(&answer))
        keep_idle(bucket, &conn);
    return outcome;
}

/* Between half of it and all, so that nodes which failed together do not return together. */
static void pause_about(int64_t ms)
{
    uint16_t random;
    random_fill(&random, sizeof random);
    sleep_ms(ms / 2 + random % (ms / 2));
}

int s3_call(struct bucket *bucket, const struct s3_request *request, struct error *err)
{
    if (request->key && !object_key_is_valid(request->key))
        return fail_internal(err, "\"%s\" cannot be an object's key", request->key);
    int64_t last_start = deadline_in(RETRYING_MS);
    enum outcome outcome;
    for (int made = 1; (outcome = attempt(bucket, request, err)) == FAILED_FOR_NOW; made++) {
        if (made == ATTEMPTS_MAX || (made > 1 && monotonic_ms() > last_start))
            break;
        pause_about(FIRST_PAUSE_MS << (made - 1));
    }
    if (outcome == SUCCEEDED)
        return 0;
    if (outcome == FAILED_FOR_GOOD && err->status != 503)
        return -1;
    return fail_store(err, "the object store at %s %s: %s", bucket->place.origin.authority,
                      outcome == FAILED_FOR_GOOD ? "cannot be used" : "is unavailable",
                      err->message);
}
