#include "review/review.h"

#include "base/text.h"
#include "review/review_changes.h"
#include "sandbox/live.h"
#include "sandbox/sandboxes.h"
#include "sandbox/sessions.h"
#include "storage/snapshots.h"
#include "supply/scratch.h"

/* For a sandbox that stops or resumes just as it is looked at. */
#define ATTEMPTS 3

/* Returns 1 if the session has ended meanwhile. */
static int seal_running(struct core *core, const struct sandbox_view *view, struct snapshot *ret,
                        struct error *err)
{
    struct sealing sealing;
    if (live_seal_workspace(core, view->session.id, &sealing, err) < 0)
        return session_await_if_ending(core, view->session.id, err) < 0 ? -1 : 1;
    TEXT_COPY(ret->layer_id, sealing.layer_id);
    TEXT_COPY(ret->overlay_options, view->session.overlay_options);
    TEXT_COPY(ret->image_digest, view->sandbox.image_digest);
    ret->disk_bytes = view->sandbox.disk_bytes;
    return 0;
}

/* Of a running sandbox, `ret` gets only what describes the disk, and is stored nowhere. */
static int find_present(struct core *core, const char *project_id, const char *name,
                        struct snapshot *ret, int64_t *ret_vcpus, struct error *err)
{
    for (int i = 0; i < ATTEMPTS; i++) {
        auto_view view = {0};
        if (sandbox_get(core, project_id, name, &view, err) < 0)
            return -1;
        *ret_vcpus = view.sandbox.vcpus;
        if (view.session.stopped_at && !*view.sandbox.snapshot_id)
            return fail_input(err, "%s has stopped, and has no snapshot to compare", name);
        if (view.session.stopped_at)
            return snapshot_find(core, project_id, view.sandbox.snapshot_id, ret, err);
        int ended = seal_running(core, &view, ret, err);
        if (ended <= 0)
            return ended;
    }
    return fail(err, 409, "conflict", "%s keeps stopping and resuming", name);
}

struct collector {
    struct changes *changes;
    struct review_watcher watcher;
};

static int collect(void *context, struct bytes data, struct error *err)
{
    struct collector *collector = context;
    if (collector->watcher.tell(collector->watcher.context, (int64_t)collector->changes->json.len,
                                err) < 0)
        return -1;
    return changes_add(collector->changes, data, err);
}

static json_t *folder_argument(const char *folder, struct error *err)
{
    if (!folder)
        return json_string("");
    size_t len = strlen(folder);
    while (len > 0 && folder[len - 1] == '/')
        len--;
    json_t *argument = *folder == '/' && len < PATH_MAX ? json_stringn(folder, len) : NULL;
    if (!argument)
        error_set(err, 400, "bad_request", "path must be absolute, and UTF-8");
    return argument;
}

int review_diff(struct core *core, const struct project *project, const struct diff_wish *wish,
                struct review_watcher watcher, struct buf *ret, struct error *err)
{
    auto_json *folder = folder_argument(wish->folder, err);
    auto_snapshot present = {0};
    auto_snapshot past = {0};
    struct shape shape = {0};
    if (!folder ||
        (wish->snapshot_id &&
         snapshot_find(core, project->id, wish->snapshot_id, &past, err) < 0) ||
        find_present(core, project->id, wish->name, &present, &shape.vcpus, err) < 0)
        return -1;
    if (*past.id && !text_equal(past.image_digest, present.image_digest))
        return fail_input(err, "%s is of another image than %s", past.id, wish->name);
    TEXT_COPY(shape.image.hex, present.image_digest);
    shape.disk_bytes = present.disk_bytes;

    auto_json *args =
        JSON("[Oss*]", folder, present.overlay_options, *past.id ? past.overlay_options : NULL);
    auto_changes changes = {0};
    struct scratch_job job = {
        .project = project,
        .shape = shape,
        .disks = (struct scratch_disk[]){{present.layer_id, present.disk_bytes},
                                         {past.layer_id, past.disk_bytes}},
        .disk_count = *past.id ? 2 : 1,
        .tool = "diff",
        .args = args,
        .receive = collect,
        .context = &(struct collector){&changes, watcher},
    };
    if (!text_equal(present.layer_id, past.layer_id) && scratch_run(core, &job, err) < 0)
        return -1;
    return changes_finish(&changes, ret, err);
}
