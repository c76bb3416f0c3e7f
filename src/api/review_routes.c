#include "api/review_routes.h"

#include <poll.h>

#include "api/fields.h"
#include "api/image_routes.h"
#include "base/io.h"
#include "base/text.h"
#include "http/reply.h"
#include "review/review.h"
#include "storage/snapshots.h"

#define PROGRESS_MS 250

static int check_client(void *conn, int64_t bytes, struct error *err)
{
    if (io_wait(((struct http_conn *)conn)->fd, POLLRDHUP, 0) == 0)
        return fail_input(err, "the client has hung up");
    return 0;
}

int handle_sandbox_diff(struct call *call, struct error *err)
{
    struct diff_wish wish = {call->params[0], call_query(call, "snapshotId"),
                             call_query(call, "path")};
    auto_buf reply = {0};
    if (review_diff(call->core, &call->project, &wish,
                    (struct review_watcher){check_client, call->conn}, &reply, err) < 0)
        return -1;
    call_audit_done(call, "sandbox.diff", JSON("{ss}", "sandbox", wish.name));
    http_reply(call->conn, 200, "application/json", "", buf_bytes(&reply));
    return 0;
}

struct reporter {
    struct call *call;
    int64_t due;
};

static int report_reading(void *context, int64_t bytes, struct error *err)
{
    struct reporter *reporter = context;
    if (monotonic_ms() < reporter->due)
        return 0;
    reporter->due = deadline_in(PROGRESS_MS);
    return image_send_progress(reporter->call, (struct progress){"reading", bytes}, err);
}

/* Returns the job that builds the image, which goes on if the client leaves. */
static struct job *begin_commit(struct call *call, const struct snapshot *snapshot,
                                const struct pull_wish *wish, struct error *err)
{
    struct review_watcher watcher = {report_reading, &(struct reporter){call}};
    int tar_fd;
    while ((tar_fd = review_dump(call->core, &call->project, snapshot, watcher, err)) < 0)
        if (!text_equal(err->code, "image_not_ready") ||
            image_send_progress(call, (struct progress){"queued"}, err) < 0)
            return NULL;
    return import_begin(call->core, wish, tar_fd, err);
}

int handle_image_commit(struct call *call, struct error *err)
{
    const char *project, *id = NULL, *name = NULL;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"snapshotId", FIELD_TEXT, &id, 1, NAME_SIZE - 1},
        {"name", FIELD_TEXT, &name, 1, REFERENCE_SIZE - 1},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (!id || !name)
        return fail_input(err, "snapshotId and name are required");
    auto_snapshot snapshot = {0};
    struct pull_wish wish = {0};
    if (image_check_name(call->core, name, err) < 0 ||
        image_target_parse(call->core, call->project.id, name, &wish.target, err) < 0 ||
        snapshot_find(call->core, call->project.id, id, &snapshot, err) < 0)
        return -1;
    auto_json *config = image_read_config(call->core, snapshot.image_digest, err);
    if (!config || image_admit(call, "image.commit", &wish, err) < 0)
        return -1;
    wish.root_config = config;
    http_stream_begin(call->conn, "application/x-ndjson");
    return image_stream_rest(call, begin_commit(call, &snapshot, &wish, err), NULL, err);
}
