/* A project's images. What takes long answers with lines of progress, and last the outcome. */
#include "api/image_routes.h"

#include <inttypes.h>

#include "api/fields.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "capacity/quotas.h"
#include "core/isolation.h"
#include "http/reply.h"
#include "supply/blueprints.h"
#include "supply/image_resolve.h"

#define PROGRESS_MS 250
#define SILENCE_MS 3000
#define CLIENT_MS 60000
#define CREDENTIAL_MAX (16 * KIB)

int handle_image_list(struct call *call, struct error *err)
{
    json_t *images = image_names_list(call->core, call->project.id, err);
    if (!images)
        return -1;
    return call_reply(call, JSON("{so ss}", "images", images, "registry",
                                 call->core->host.settings.image_registry));
}

int handle_image_delete(struct call *call, struct error *err)
{
    const char *reference = call_query(call, "reference");
    if (!reference)
        return fail_input(err, "reference is required");
    json_t *image = image_name_remove(call->core, call->project.id, &call->token, reference, err);
    if (!image)
        return -1;
    call_audit_done(call, "image.delete", JSON("{ss}", "target", json_text_at(image, "name")));
    return call_reply(call, JSON("{so}", "image", image));
}

/* Takes the value. */
static int send_line(struct call *call, const char *key, json_t *value)
{
    auto_json *line = JSON("{so}", key, value);
    auto_buf text = {0};
    json_append(line, &text);
    buf_add_text(&text, "\n");
    http_stream_add(call->conn, buf_bytes(&text));
    return http_flush(call->conn, deadline_in(CLIENT_MS));
}

int image_send_progress(struct call *call, struct progress now, struct error *err)
{
    json_t *line = JSON("{ss sI sI}", "stage", now.stage, "doneBytes", (json_int_t)now.done,
                        "totalBytes", (json_int_t)now.total);
    return send_line(call, "progress", line) < 0 ? fail_input(err, "the client has gone") : 0;
}

/* The job goes on if the client leaves. */
static int follow(struct call *call, struct job *job, struct error *err)
{
    struct progress now, told = {""};
    int done;
    for (int64_t due = 0; (done = job_wait(job, deadline_in(PROGRESS_MS), &now, err)) == 0;) {
        if (now.done == told.done && text_equal(now.stage, told.stage) && monotonic_ms() < due)
            continue;
        if (image_send_progress(call, now, err) < 0)
            return -1;
        told = now;
        due = deadline_in(SILENCE_MS);
    }
    return MIN(done, 0);
}

/* Returns the image once its template is there too. */
static json_t *warm(struct call *call, const struct job *job, struct error *err)
{
    struct shape shape;
    const struct image_name *name = pull_result(job, &shape);
    auto_job template = blueprint_begin(call->core, &shape, err);
    if (template && follow(call, template, err) == 0)
        return image_name_describe(call->core, name, err);
    error_prefix(err, "%s is here, but was not warmed", name->reference);
    return NULL;
}

int image_stream_rest(struct call *call, struct job *taken, const struct pull_wish *wish,
                      struct error *err)
{
    auto_job job = taken;
    int result = job ? follow(call, job, err) : -1;
    if (result < 0 && wish && !pull_had_rights_of(job, wish)) {
        job_leave(&job);
        result = (job = pull_begin(call->core, wish, err)) ? follow(call, job, err) : -1;
    }
    json_t *image = result < 0 ? NULL : warm(call, job, err);
    if (!image && err->status == 500)
        log_line("%s", err->message);
    send_line(call, image ? "image" : "error",
              image ? image : JSON("{ss ss}", "code", err->code, "message", err->message));
    http_stream_end(call->conn);
    return 0;
}

static int stream(struct call *call, struct job *job, const struct pull_wish *wish,
                  struct error *err)
{
    if (!job)
        return -1;
    http_stream_begin(call->conn, "application/x-ndjson");
    return image_stream_rest(call, job, wish, err);
}

static int check_credentials(const json_t *credentials, struct error *err)
{
    const char *username = NULL, *password = NULL, *token = NULL;
    const struct field fields[] = {
        {"username", FIELD_TEXT, &username, 1, CREDENTIAL_MAX},
        {"password", FIELD_TEXT, &password, 0, CREDENTIAL_MAX},
        {"identityToken", FIELD_TEXT, &token, 1, CREDENTIAL_MAX},
    };
    if (FIELDS_DECODE(credentials, fields, err) < 0)
        return fail_context(err, "credentials");
    if (credentials && (token ? username || password : !username || !password))
        return fail_input(err, "credentials must be a username and password, or an identityToken");
    return 0;
}

int image_admit(struct call *call, const char *action, struct pull_wish *wish, struct error *err)
{
    wish->by_operator = image_caller_is_operator(call->core, &call->token);
    wish->isolation = isolation_for(&call->core->host, &call->project);
    wish->is_explicit = true;
    if (quota_check_storage(call->core, &call->project, err) < 0)
        return -1;
    return call_audit(call, action, JSON("{ss}", "target", REFERENCE_TEXT(&wish->target.name)),
                      err);
}

int handle_image_pull(struct call *call, struct error *err)
{
    struct pull_wish wish = {0};
    struct image_wish image = {.project = &call->project};
    const char *project;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"reference", FIELD_TEXT, &image.reference, 1, REFERENCE_SIZE - 1},
        {"credentials", FIELD_OBJECT, &wish.credentials, 0, 0},
        {"vcpus", FIELD_INT, &wish.vcpus, 1, VCPUS_MAX},
        {"join", FIELD_BOOL, &wish.only_follows, 0, 0},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0 || check_credentials(wish.credentials, err) < 0)
        return -1;
    if (!image.reference && !wish.only_follows)
        return fail_input(err, "reference is required");
    if (image_target_of_wish(call->core, &image, &wish.target, err) < 0 ||
        (!wish.only_follows && image_admit(call, "image.pull", &wish, err) < 0))
        return -1;
    return stream(call, pull_begin(call->core, &wish, err), wish.only_follows ? NULL : &wish, err);
}

static int receive_archive(struct call *call, struct error *err)
{
    struct http_conn *conn = call->conn;
    int64_t limit = call->core->host.settings.image_size_limit, size = 0;
    auto_fd fd = image_draft(call->core, err);
    if (fd < 0)
        return -1;
    http_continue(conn);
    int more;
    while ((more = http_read_more(conn, deadline_in(CLIENT_MS), err)) > 0) {
        if ((int64_t)conn->body.len > limit - size)
            return fail(err, 413, "payload_too_large",
                        "the archive is over %" PRId64 " bytes (image-size-limit)", limit);
        if (pull_check_space(call->core, 0, err) < 0)
            return -1;
        if (io_write_at(fd, buf_bytes(&conn->body), size) < 0)
            return fail_internal(err, "save the archive: %m");
        size += (int64_t)conn->body.len;
        buf_clear(&conn->body);
    }
    return more < 0 ? -1 : fd_take(&fd);
}

int handle_image_import(struct call *call, struct error *err)
{
    struct pull_wish wish = {0};
    const char *name = call_query(call, "name");
    if (!name)
        return fail_input(err, "name is required");
    if (call_query_int(call, "vcpus", 1, VCPUS_MAX, &wish.vcpus, err) < 0 ||
        image_check_name(call->core, name, err) < 0 ||
        image_target_parse(call->core, call->project.id, name, &wish.target, err) < 0 ||
        image_admit(call, "image.import", &wish, err) < 0)
        return -1;
    int archive = receive_archive(call, err);
    return archive < 0 ? -1
                       : stream(call, import_begin(call->core, &wish, archive, err), NULL, err);
}

int handle_image_update(struct call *call, struct error *err)
{
    if (fields_decode(call->body, NULL, 0, err) < 0 ||
        call_audit(call, "image.update", NULL, err) < 0)
        return -1;
    return stream(call, update_begin(call->core, err), NULL, err);
}
