/* An image's layers, from their bytes to the one tar stream that is packed. */
#include "oci/layer.h"

#include "base/file.h"
#include "oci/pack.h"
#include "support/fuzz.h"
#include "support/tar_sums.h"

#define UNPACKED_MAX (256 * KIB)
#define LAYERS_MAX 4

struct image {
    struct spool spool;
    struct meter meter;
    struct tree tree;
};

static void image_open(struct image *image)
{
    image->spool = (struct spool){fuzz_file(bytes_of("", 0))};
    image->meter = (struct meter){UNPACKED_MAX, .report_fd = -1};
    tree_init(&image->tree, &image->spool);
}

static void image_close(struct image *image)
{
    tree_free(&image->tree);
    close(image->spool.fd);
}

#define auto_image CLEANUP(image_close) struct image

static bool apply(struct image *image, struct bytes layer, bool has_diff_id)
{
    struct error err;
    struct digest diff_id = digest_of(layer);
    auto_fd fd = fuzz_file(layer);
    bool is_applied = layer_apply(&image->tree, (struct span){fd, 0, (int64_t)layer.len},
                                  has_diff_id ? &diff_id : NULL, &image->meter, &err) == 0;
    if (!is_applied)
        IS_REFUSAL(&err);
    return is_applied;
}

static ssize_t read_packed(void *fd, void *into, size_t len, struct error *err)
{
    return read(*(int *)fd, into, len);
}

/* tar2sqfs gets each name once, clean, and beneath a folder that it has already had. */
static void check_packed(struct image *image)
{
    struct error err;
    auto_fd fd = fuzz_file(bytes_of("", 0));
    SUCCEEDS(pack_tree(&image->tree, fd, &image->meter, &err), &err);
    lseek(fd, 0, SEEK_SET);
    CLEANUP(tar_extras_free) struct tar_extras extras = {0};
    struct tar_reader reader = {read_packed, &fd, .extras = &extras};
    auto_json *types = json_object();
    struct tar_entry entry;
    int found;
    while ((found = tar_next(&reader, &entry, &err)) > 0) {
        char clean[PATH_MAX];
        TEXT_COPY(clean, entry.name);
        tree_clean_path(clean);
        INVARIANT(!strstr(PATH("/%s/", entry.name), "/../") && !json_object_get(types, clean));
        INVARIANT(entry.type != TAR_HARD_LINK || json_object_get(types, entry.link));
        json_object_set_new_nocheck(types, clean, json_integer(entry.type));
        char *slash = strrchr(clean, '/');
        if (slash)
            *slash = '\0';
        INVARIANT(!slash || json_int_at(types, clean) == TAR_DIRECTORY);
    }
    SUCCEEDS(found, &err);
}

static void fuzz_tar(struct bytes in)
{
    auto_image image;
    image_open(&image);
    auto_buf layer = {0};
    tar_mend_sums(in, &layer);
    if (apply(&image, buf_bytes(&layer), true))
        check_packed(&image);
}

static void fuzz_compressed(struct bytes in)
{
    auto_image image;
    image_open(&image);
    if (apply(&image, in, false))
        check_packed(&image);
}

/* Each part is a layer. Its lines are an entry's type and name, and for a link a space and more. */
static void fuzz_entries(struct bytes in)
{
    static const enum tar_type types[] = {TAR_FILE, TAR_HARD_LINK, TAR_SYMLINK, TAR_DIRECTORY};
    auto_image image;
    image_open(&image);
    for (int i = 0; i < LAYERS_MAX && in.len > 0; i++) {
        auto_buf layer = {0};
        for (struct bytes lines = fuzz_part(&in); lines.len > 0;) {
            struct tar_entry entry = {types[fuzz_choice(&lines, ARRAY_LEN(types))], .mode = 0755};
            char *line = fuzz_line(&lines);
            TEXT_COPY(entry.name, strsep(&line, " "));
            TEXT_COPY(entry.link, line ?: "");
            tar_add_header(&layer, &entry);
        }
        tar_add_end(&layer);
        if (!apply(&image, buf_bytes(&layer), true))
            return;
    }
    check_packed(&image);
}

FUZZ_TARGET("layer", NULL, fuzz_tar, fuzz_compressed, fuzz_entries)
