#include "backup/archive.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "storage/chains.h"
#include "storage/compaction_merge.h"
#include "storage/images.h"
#include "storage/layers_check.h"

#define PIECE (256 * KIB)
#define WATCH_MS 1000

static int write_manifest(const struct snapshot *snapshot, const struct chain *chain,
                          const struct image *image, struct error *err)
{
    auto_json *manifest =
        JSON("{ss ss sb ss s{ss ss so*}}", "cwd", snapshot->cwd, "overlayOptions",
             snapshot->overlay_options, "clean", (int)chain->layers[chain->count - 1].is_clean,
             "runtime", snapshot->runtime, "image", "name", snapshot->image_name, "reference",
             snapshot->image_reference, "config", row_json(image->config));
    int fd = json_to_memfd("manifest", manifest);
    return fd < 0 ? fail_internal(err, "write the manifest: %m") : fd;
}

static int open_whole_chain(struct core *core, const char *layer_id, struct chain *ret,
                            struct error *err)
{
    if (chain_pin(core, layer_id, ret, err) < 0)
        return -1;
    bool is_too_deep = ret->count > RUN_MAX;
    chain_close(ret);
    if (is_too_deep && compaction_hasten(core, layer_id, err) < 0)
        return -1;
    /* The archive gets a checksum of its own, which must not come to vouch for damage. */
    return chain_open_checked(core, layer_id, CHECK_CONTENT, ret, err);
}

static int open_whole_image(const struct image_use *image, struct error *err)
{
    const char *digest = image->row.digest;
    if (image_check_file(image, err) < 0)
        return -1;
    int fd = open(HOME_IMAGE(&image->core->host.home, digest), O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_internal(err, "open the image %s: %m", digest) : fd;
}

static int pump(struct core *core, int from, archive_sink *sink, void *context, struct error *err)
{
    for (auto_buf piece = {0};; buf_clear(&piece)) {
        ssize_t n = io_read_some(from, &piece, PIECE, deadline_in(WATCH_MS));
        if (n == 0)
            return 0;
        if (n < 0 && errno != ETIMEDOUT)
            return fail_internal(err, "read from the disk tool: %m");
        if (disk_job_may_go_on(core, false, err) < 0 ||
            (n > 0 && sink(context, buf_bytes(&piece), err) < 0))
            return -1;
    }
}

int archive_export(struct core *core, const struct snapshot *snapshot, archive_sink *sink,
                   void *context, struct error *err)
{
    auto_image_use image = {0};
    auto_chain chain = {0};
    if (image_use_begin(core, snapshot->image_digest, &image, err) < 0 ||
        open_whole_chain(core, snapshot->layer_id, &chain, err) < 0)
        return -1;
    auto_fd image_fd = open_whole_image(&image, err);
    auto_fd manifest_fd = image_fd < 0 ? -1 : write_manifest(snapshot, &chain, &image.row, err);
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (manifest_fd < 0)
        return -1;
    if (io_socket_pair(&ours, &theirs) < 0)
        return fail_internal(err, "connect to the disk tool: %m");
    struct disk_job job = {
        .operation = "export",
        .arguments = {PATH("%zu", chain.count)},
        .run = {chain.layers, chain.count},
        .files = {image_fd},
        .file_count = 1,
        .input_fd = manifest_fd,
        .output_fd = theirs,
    };
    auto_tool tool = {0};
    if (disk_job_start(core, &job, &tool, err) < 0)
        return -1;
    fd_drop(&theirs);
    if (pump(core, ours, sink, context, err) < 0)
        return -1;
    if (disk_job_finish(core, &tool, false, err) < 0)
        return run_blame(core, job.run, err);
    return layers_check_unchanged(core, chain.layers, chain.count, err);
}
