#include "oci/tool.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "oci/archive.h"
#include "oci/config.h"
#include "oci/layer.h"
#include "oci/pack.h"

static void parts_free(struct image_parts *parts)
{
    json_decref(parts->config);
}

static int find_input(size_t index, struct span *ret, struct error *err)
{
    struct stat status;
    int fd = IMAGE_TOOL_FIRST_INPUT_FD + (int)index;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail_internal(err, "input %zu is not a file", index + 1);
    *ret = (struct span){fd, 0, status.st_size};
    return 0;
}

static int apply_input(struct tree *tree, struct meter *meter, struct error *err)
{
    struct span input;
    if (find_input(0, &input, err) < 0)
        return -1;
    meter_begin(meter, false, input.size);
    return layer_apply(tree, input, NULL, meter, err);
}

static int take_layers(const json_t *request, struct image_parts *ret, struct error *err)
{
    ret->config = json_incref(json_object_get(request, "config"));
    ret->layer_count = (size_t)json_int_at(request, "count");
    if (oci_config_check(ret->config, ret->layer_count, err) < 0)
        return -1;
    for (size_t i = 0; i < ret->layer_count; i++)
        if (find_input(i, &ret->layers[i], err) < 0)
            return -1;
    return 0;
}

/* The archive has an allowance of its own, or plain layers would count twice. */
static int take_archive(const json_t *request, struct spool *spool, struct meter meter,
                        struct image_parts *ret, json_t *result, struct error *err)
{
    auto_tree files;
    tree_init(&files, spool);
    if (apply_input(&files, &meter, err) < 0)
        return -1;
    return archive_find_image(&files, json_text_at(request, "wanted"), ret, result, err);
}

static int apply_layers(struct tree *tree, const struct image_parts *image, struct meter *meter,
                        struct error *err)
{
    int64_t total = 0;
    for (size_t i = 0; i < image->layer_count; i++)
        total += image->layers[i].size;
    meter_begin(meter, false, total);
    for (size_t i = 0; i < image->layer_count; i++) {
        struct digest diff_id = oci_config_diff_id(image->config, i);
        if (layer_apply(tree, image->layers[i], &diff_id, meter, err) < 0)
            return fail_context(err, "layer %zu (%.12s)", i + 1, diff_id.hex);
    }
    return 0;
}

static int apply_image(struct tree *tree, const json_t *request, struct meter *meter,
                       json_t *result, struct error *err)
{
    CLEANUP(parts_free) struct image_parts image = {0};
    if ((text_equal(json_text_at(request, "kind"), "archive")
             ? take_archive(request, tree->spool, *meter, &image, result, err)
             : take_layers(request, &image, err)) < 0)
        return -1;
    struct span archive = spool_since(tree->spool, 0);
    if (apply_layers(tree, &image, meter, err) < 0)
        return -1;
    span_release(archive);
    json_t *config = config_derive(tree, image.config, json_text_at(request, "managedUser"),
                                   json_text_at(request, "managedCwd"), err);
    return config ? json_object_set_new(result, "config", config) : -1;
}

static int run(struct error *err)
{
    auto_json *request = json_loadf(stdin, 0, NULL);
    if (!request)
        return fail_internal(err, "image-tool is for Sandlot's own use");
    struct meter meter = {json_int_at(request, "limit"), .report_fd = IMAGE_TOOL_REPORT_FD};
    struct spool spool = {IMAGE_TOOL_SPOOL_FD};
    auto_tree tree;
    tree_init(&tree, &spool);
    auto_json *result = json_object();
    if ((text_equal(json_text_at(request, "kind"), "root")
             ? apply_input(&tree, &meter, err)
             : apply_image(&tree, request, &meter, result, err)) < 0 ||
        pack_tree(&tree, STDOUT_FILENO, &meter, err) < 0)
        return -1;
    auto_json *line = JSON("{sO}", "result", result);
    return meter_report(&meter, line) < 0 ? fail_internal(err, "report: %m") : 0;
}

int image_tool_main(char **argv)
{
    struct error err;
    if (run(&err) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return err.status == 400 ? 1 : 2;
}
