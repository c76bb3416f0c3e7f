#include "cli/images.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/bulk.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "cli/values.h"

#define RECORD_MAX MIB
#define PLAIN_LINE_MS 10000
#define RETRY_MS 200
#define BAR_AFTER_MS 1000

/* A bar on a terminal, and otherwise a line for each stage and now and then. */
struct display {
    bool silent;
    struct progress bar;
    char stage[32];
    int64_t next_line_at;
};

static void display_end(struct display *display)
{
    progress_end(&display->bar);
}

static void show(struct display *display, const json_t *report)
{
    struct progress *bar = &display->bar;
    if (!text_equal(display->stage, json_text_at(report, "stage"))) {
        TEXT_COPY(display->stage, json_text_at(report, "stage"));
        text_make_printable(display->stage);
        progress_end(bar);
        *bar = progress_begin(display->silent);
        bar->label = display->stage;
        display->next_line_at = 0;
    }
    bar->bytes = MAX(json_int_at(report, "doneBytes"), 0);
    bar->total_bytes = json_int_at(report, "totalBytes");
    progress_add(bar, 0);
    if (display->silent || bar->visible || monotonic_ms() < display->next_line_at)
        return;
    display->next_line_at = deadline_in(PLAIN_LINE_MS);
    auto_buf amount = {0};
    if (bar->bytes > 0 || bar->total_bytes > 0) {
        buf_add_text(&amount, ": ");
        format_bytes(bar->bytes, &amount);
    }
    if (bar->total_bytes > 0) {
        buf_add_text(&amount, " of ");
        format_bytes(bar->total_bytes, &amount);
    }
    log_line("%s%s", display->stage, buf_text(&amount));
}

static json_t *next_record(struct http_conn *conn, struct error *err)
{
    struct buf *body = &conn->body;
    const char *end;
    while (!(end = memchr(buf_text(body), '\n', body->len)))
        if (body->len > RECORD_MAX || bulk_read_more(conn, err) <= 0)
            break;
    size_t len = end ? (size_t)(end - buf_text(body)) + 1 : 0;
    json_t *record = end ? json_parse_object(bytes_of(body->data, len)) : NULL;
    buf_consume(body, len);
    if (!record && signals_check(err) == 0)
        error_set(err, 500, "internal", "the server's report broke off");
    return record;
}

json_t *image_follow(struct client *client, bool silent, struct error *err)
{
    CLEANUP(display_end) struct display display = {.silent = silent};
    for (;;) {
        auto_json *record = next_record(client->conn, err);
        const json_t *error = json_object_get(record, "error");
        if (error)
            error_set(err, 400, json_text_at(error, "code"), "%s", json_text_at(error, "message"));
        if (!record || error)
            return NULL;
        if (json_object_get(record, "image"))
            return json_incref(json_object_get(record, "image"));
        show(&display, json_object_get(record, "progress"));
    }
}

/* Fails only if the pull does. There may be none: it has ended, or a template is being built. */
static int watch_pull(const struct client *server, const json_t *config, bool silent,
                      struct error *err)
{
    auto_client client = client_copy(server);
    json_t *body = JSON("{sO* sb}", "reference", json_object_get(config, "image"), "join", true);
    if (client_send(&client, (struct client_request){"POST", IMAGES_PATH "/pull", body}, err) < 0)
        return 0;
    auto_json *image = image_follow(&client, silent, err);
    return image ? 0 : -1;
}

json_t *call_with_image(struct client *client, const char *method, const char *path, json_t *body,
                        bool silent, struct error *err)
{
    bool may_pull = text_equal(path, "/v3/sandboxes") && !value_at(body, "source.snapshotId");
    bool has_bar = may_pull && json_object_get(body, "image") && progress_begin(silent).visible;
    char said[sizeof err->message] = "";
    for (;; sleep_ms(RETRY_MS)) {
        if (client_write(client, (struct client_request){method, path, json_incref(body)}, err) < 0)
            return NULL;
        /* The server is patient for much longer than a person is. */
        struct error of_pull;
        bool pull_failed = has_bar &&
                           !http_await_message(client->conn, deadline_in(BAR_AFTER_MS)) &&
                           watch_pull(client, body, silent, &of_pull) < 0;
        if (client_finish(client, err) == 0)
            return client_read_json(client, err);
        if (!text_equal(err->code, "image_not_ready"))
            return NULL;
        if (pull_failed) {
            *err = of_pull;
            return NULL;
        }
        if (!silent && !text_equal(said, err->message))
            log_line("waiting: %s", err->message);
        TEXT_COPY(said, err->message);
        if ((may_pull && watch_pull(client, body, silent, err) < 0) || signals_check(err) < 0)
            return NULL;
    }
}
