/*
 * Runs the jailed image pipeline without a daemon, for image-build.test.mjs:
 *
 *     image_builder REQUEST.json OUTPUT INPUT...
 *
 * It prints one JSON object, with the progress that it saw and the result or the error.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "oci/build.h"
#include "oci/tool.h"

static json_t *request, *answer;

static int on_progress(void *seen, const struct oci_progress *progress, struct error *err)
{
    json_array_append_new(seen, JSON("[s I I]", progress->step, (json_int_t)progress->done,
                                     (json_int_t)progress->total));
    return json_bool_at(request, "cancel") ? fail(err, 409, "cancelled", "cancelled") : 0;
}

static json_t *build(const int *fds, size_t count, const struct oci_options *options,
                     struct error *err)
{
    const char *kind = json_text_at(request, "kind");
    const json_t *config = json_object_get(request, "config");
    if (text_equal(kind, "layers"))
        return oci_build(fds, count, config, options, err);
    if (text_equal(kind, "root"))
        return oci_build_root(*fds, config, options, err);
    struct oci_origin origin;
    json_t *built = oci_build_archive(*fds, json_text_at(request, "wanted"), options, &origin, err);
    if (built) {
        json_put_text(answer, "name", origin.name);
        json_put_text(answer, "digest", origin.digest.hex);
    }
    return built;
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "image-tool"))
        return image_tool_main(argv + 2);
    int fds[OCI_LAYERS_MAX] = {-1};
    if (argc < 3 || argc - 3 > OCI_LAYERS_MAX || !(request = json_read_file(argv[1])))
        return 2;
    for (int i = 3; i < argc; i++)
        fds[i - 3] = open(argv[i], O_RDONLY | O_CLOEXEC);
    answer = JSON("{s[]}", "progress");
    struct oci_options options = {
        .output_path = argv[2],
        .size_limit = json_int_at(request, "limit"),
        .uid_base = (uid_t)json_int_at(request, "uidBase"),
        .managed_user = json_string_value(json_object_get(request, "managedUser")),
        .managed_cwd = json_string_value(json_object_get(request, "managedCwd")),
        .on_progress = on_progress,
        .context = json_object_get(answer, "progress"),
    };
    struct error err;
    json_t *config = build(fds, (size_t)argc - 3, &options, &err);
    json_object_set_new(answer, config ? "config" : "error",
                        config ?: JSON("{si ss}", "status", err.status, "message", err.message));
    return json_dumpf(answer, stdout, 0) < 0;
}
