/* Files that come from elsewhere: exports, a guest's qcow2 layers, backups, and S3's objects. */
#include <openssl/sha.h>
#include <zstd.h>

#include "backup/reader.h"
#include "base/io.h"
#include "disk/archive.h"
#include "disk/qcow2.h"
#include "objects/format.h"
#include "objects/xml.h"
#include "support/fuzz.h"
#include "support/tar_sums.h"

#define DISK_SIZE GIB
#define CLUSTERS_MAX 4
#define KEY "layers/1"

static int empty_file(void)
{
    return fuzz_file(bytes_of("", 0));
}

static void compress(const struct buf *plain, struct buf *out)
{
    size_t room = ZSTD_compressBound(plain->len);
    buf_grew(out, ZSTD_compress(buf_reserve(out, room), room, buf_text(plain), plain->len, 1));
}

static void read_export(struct bytes export)
{
    struct error err;
    auto_fd from = fuzz_file(export);
    auto_fd manifest = empty_file();
    auto_fd image = empty_file();
    auto_fd layer = empty_file();
    int64_t size = archive_read(from, &(struct archive_limits){MIB, 64 * GIB, 4 * MIB},
                                &(struct archive_parts){manifest, image, layer}, &err);
    if (size < 0) {
        IS_REFUSAL(&err);
        return;
    }
    auto_stack stack = {0};
    SUCCEEDS(stack_open(&layer, 1, &stack, &err), &err);
    INVARIANT(stack.size == size && lseek(image, 0, SEEK_END) <= MIB);
}

/* Its content, less the checksum. A later part that has more than a number is filled to a cluster.
 */
static void fuzz_content(struct bytes in)
{
    auto_buf plain = {0};
    auto_buf packed = {0};
    for (int i = 0; i <= CLUSTERS_MAX && in.len > 0; i++) {
        struct bytes part = fuzz_part(&in);
        size_t padding = i > 0 && part.len > 8 ? 8 + CLUSTER - MIN(part.len, CLUSTER) : 0;
        buf_add(&plain, part.at, part.len);
        memset(buf_reserve(&plain, padding), 0, padding);
        buf_grew(&plain, padding);
    }
    buf_add_text(&plain, digest_of(buf_bytes(&plain)).hex);
    compress(&plain, &packed);
    read_export(buf_bytes(&packed));
}

static int sound_layer(void)
{
    static const int64_t clusters[] = {0, 1, L2_ENTRIES};
    int fd = empty_file();
    auto_qcow2_writer writer = {0};
    INVARIANT(qcow2_begin(&writer, fd, DISK_SIZE) == 0);
    for (size_t i = 0; i < ARRAY_LEN(clusters); i++)
        INVARIANT(io_write_at(fd, bytes_of_text("data"), qcow2_add(&writer, clusters[i])) == 0);
    INVARIANT(qcow2_finish(&writer) == 0);
    return fd;
}

/* Changes to a sound layer: each a cluster (1), a place in it by eights (1), and 8 bytes. */
static void fuzz_layer(struct bytes in)
{
    struct error err;
    auto_fd fd = sound_layer();
    auto_fd merged_fd = empty_file();
    for (struct bytes patch; bytes_take(&in, 10, &patch);)
        INVARIANT(io_write_at(fd, bytes_of(patch.at + 2, 8),
                              patch.at[0] % 16 * CLUSTER + (off_t)patch.at[1] * 8) == 0);
    auto_stack stack = {0};
    auto_stack merged = {0};
    if (stack_open(&fd, 1, &stack, &err) < 0) {
        IS_REFUSAL(&err);
        return;
    }
    SUCCEEDS(stack_merge(&stack, false, merged_fd, &err), &err);
    SUCCEEDS(stack_open(&merged_fd, 1, &merged, &err), &err);
    INVARIANT(merged.size == stack.size);
}

static int give_once(void *context, struct bytes *ret, struct error *err)
{
    struct bytes *rest = context;
    return bytes_take(rest, rest->len, ret) && ret->len > 0;
}

static void fuzz_backup(struct bytes in)
{
    struct error err;
    auto_buf plain = {0};
    auto_buf packed = {0};
    tar_mend_sums(in, &plain);
    compress(&plain, &packed);
    struct bytes rest = buf_bytes(&packed), block;
    auto_reader reader = reader_new(give_once, &rest, &err);
    struct member member;
    int found = reader ? 0 : -1;
    while (found == 0 && (found = reader_next(reader, &member, &err)) > 0) {
        INVARIANT(*member.path != '/' && !strstr(member.path, ".."));
        for (off_t at; (found = reader_read(reader, &at, &block, &err)) > 0;)
            INVARIANT(at + (off_t)block.len <= member.size);
    }
    if (found < 0)
        IS_REFUSAL(&err);
}

/* The object's size, its index, and its footer's first 16 bytes. The rest of that is added. */
static void fuzz_object(struct bytes in)
{
    struct error err;
    int64_t size = (int64_t)fuzz_number(&in, 4);
    auto_buf summed = {0};
    auto_buf tail = {0};
    buf_add_terminated(&summed, KEY);
    buf_add(&summed, in.at, in.len);
    buf_add(&tail, in.at, in.len);
    SHA256((uint8_t *)summed.data, summed.len, (uint8_t *)buf_reserve(&tail, PACKED_CHECKSUM_SIZE));
    buf_grew(&tail, PACKED_CHECKSUM_SIZE);
    buf_add_uint(&tail, 4, 1);
    buf_add_text(&tail, "SLPACKED");
    auto_packed_index index = {0};
    if (packed_index_read(buf_bytes(&tail), size + (int64_t)tail.len, KEY, &index, &err) < 0) {
        INVARIANT(fuzz_is_printable(err.message));
        return;
    }
    for (const struct piece *it = index.pieces; it && it < index.pieces + index.count; it++)
        INVARIANT((int64_t)it->number * index.piece_size < index.file_size &&
                  it->stored_len <= piece_len(&index, it->number));
}

static void fuzz_xml(struct bytes in)
{
    char text[64];
    struct bytes rest = fuzz_part(&in), inside;
    while (xml_take(&rest, "Contents", &inside))
        INVARIANT(XML_TEXT(inside, "Key", text) ? strlen(text) < inside.len : !*text);
}

FUZZ_TARGET("export", NULL, fuzz_content, read_export, fuzz_layer, fuzz_backup, fuzz_object,
            fuzz_xml)
