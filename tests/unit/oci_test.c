#include "unit.h"

#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

#include "oci/config.h"
#include "oci/layer.h"
#include "oci/manifest.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcde"

struct bench {
    struct spool spool;
    struct tree tree;
    struct meter meter;
    struct error err;
};

static struct bench *bench_new(void)
{
    struct bench *it = NEW(struct bench);
    it->spool.fd = memfd_create("spool", MFD_CLOEXEC);
    it->meter = (struct meter){.limit = 256 * MIB, .report_fd = -1};
    tree_init(&it->tree, &it->spool);
    return it;
}

static void bench_free(struct bench **it)
{
    tree_free(&(*it)->tree);
    close((*it)->spool.fd);
    free(*it);
}

#define auto_bench CLEANUP(bench_free) struct bench

/* Words: "folder/", "file", "file=content", "symlink>target" and "hardlink&target". */
static void add_entries(struct buf *out, const char *words)
{
    auto_free char *copy = must(strdup(words));
    for (char *rest = copy, *word; (word = strsep(&rest, " ")) && *word;) {
        size_t len = strcspn(word, "=>&");
        const char *value = word + len + (word[len] != '\0');
        struct tar_entry entry = {.type = word[len - 1] == '/' ? TAR_DIRECTORY : TAR_FILE};
        memcpy(entry.name, word, len);
        if (word[len] == '=') {
            entry.size = (int64_t)strlen(value);
        } else if (word[len]) {
            entry.type = word[len] == '>' ? TAR_SYMLINK : TAR_HARD_LINK;
            TEXT_COPY(entry.link, value);
        }
        tar_add_header(out, &entry);
        buf_add(out, value, (size_t)entry.size);
        tar_add_padding(out, entry.size);
    }
}

static int apply_blob(struct bench *it, struct bytes blob, struct bytes plain)
{
    auto_fd fd = memfd_create("layer", MFD_CLOEXEC);
    assert_ok(io_write_at(fd, blob, 0));
    struct digest diff_id = digest_of(plain);
    struct span span = {fd, 0, (int64_t)blob.len};
    return layer_apply(&it->tree, span, &diff_id, &it->meter, &it->err);
}

static int apply_tar(struct bench *it, const struct buf *tar)
{
    return apply_blob(it, buf_bytes(tar), buf_bytes(tar));
}

/* With "|" between layers. */
static int apply(struct bench *it, const char *layers)
{
    auto_free char *copy = must(strdup(layers));
    for (char *rest = copy, *words; (words = strsep(&rest, "|"));) {
        auto_buf tar = {0};
        add_entries(&tar, text_trim(words));
        tar_add_end(&tar);
        if (apply_tar(it, &tar) < 0)
            return -1;
    }
    return 0;
}

/* Children come last to first, so each goes in front of what is there. */
static int describe(struct node *node, void *text)
{
    char path[PATH_MAX];
    tree_each_child(node, describe, text);
    tree_path_of(node, path);
    const struct inode *inode = node->inode;
    struct span content = inode->content;
    struct buf longer = {0};
    buf_printf(&longer, " %s%s%s", path,
               inode->type == TAR_DIRECTORY ? "/"
               : inode->link                ? ">"
               : content.size               ? "="
                                            : "",
               inode->link ?: "");
    assert_ok(span_take(&content, MIB, &longer, &(struct error){0}));
    buf_add_text(&longer, buf_text(text));
    buf_free(text);
    *(struct buf *)text = longer;
    return 0;
}

static void check_tree(const struct bench *it, const char *expected, const char *label)
{
    auto_buf text = {0};
    tree_each_child(it->tree.root, describe, &text);
    const char *found = buf_text(&text) + (text.len > 0);
    check(text_equal(found, expected), "%s gave \"%s\", not \"%s\"", label, found, expected);
}

static void layers_merge(void **state)
{
    static const char *const cases[][2] = {
        {"a=1 d/ d/x | a=2 d/ d/y", "a=2 d/ d/x d/y"},
        {"a=1 a=2", "a=2"},
        {"a/b/c", "a/ a/b/ a/b/c"},
        /* One kind replaces another. */
        {"d/x | d=1", "d=1"},
        {"d/x | d=1 | d/", "d/"},
        {"d=1 | d/x", "d/ d/x"},
        {"e/x d>e | d/ d/y", "d/ d/y e/ e/x"},
        {"e=1 d>e | d=2", "d=2 e=1"},
        /* Whiteouts. */
        {"a b d/x | .wh.a .wh.d .wh.none none/.wh.x", "b"},
        {"a=1 | .wh.a a=2", "a=2"},
        {"a=1 | a=2 .wh.a", "a=2"},
        {"d/x | d/y .wh.d", "d/ d/y"},
        {"d/x d/s/x e | d/s/y d/.wh..wh..opq d/z", "d/ d/s/ d/s/y d/z e"},
        {"d/x | .wh..wh..opq e", "e"},
        {"d/x | d/.wh.... .wh..wh.plnk/1", "d/ d/x"},
        {"e/x d>e | .wh.d", "e/ e/x"},
        {"e/x e/y d>e | d/.wh.x", "d>e e/ e/y"},
        {"e/x d>e | d/.wh..wh..opq d/", "d/ e/ e/x"},
        {"e/x d>e | d/y .wh.d", "d/ d/y e/ e/x"},
        {"e/x d/x | d>e d/.wh.x", "d>e e/ e/x"},
        {"e/l>../f f/x d>e | d/ d/l | e/l/.wh.x", "d/ d/l e/ e/l>../f f/"},
        /* Nothing leads out of the root. */
        {"../../a /b ./c//./d x/../e", "a b c/ c/d e"},
        {"d/l>/e | d/l/x", "d/ d/l>/e e/ e/x"},
        {"d/l>../../../e d/l/x", "d/ d/l>../../../e e/ e/x"},
        {"u/lib/ lib>u/lib m>lib/../s m/x", "lib>u/lib m>lib/../s u/ u/lib/ u/s/ u/s/x"},
        /* Hard links. */
        {"a=1 b&/../a | a=2", "a=2 b=1"},
        {"a=1 | b&a | .wh.a", "b=1"},
        {"a=1 | .wh.a b&a", "b=1"},
        {"a=1 | b&a a=2 c&a", "a=2 b=1 c=2"},
        {"a=1 a&a", "a=1"},
        {"e/x=1 d>e f&d/x g&d", "d>e e/ e/x=1 f=1 g>e"},
    };
    for (EACH(row, cases)) {
        auto_bench *it = bench_new();
        check(apply(it, (*row)[0]) == 0, "%s: %s", (*row)[0], it->err.message);
        check_tree(it, (*row)[1], (*row)[0]);
    }
}

static void check_refused(const struct bench *it, int result, const char *words)
{
    check(result < 0, "it was not refused with \"%s\"", words);
    assert_int_equal(it->err.status, 400);
    assert_contains(it->err.message, words);
}

static void impossible_entries_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"b&a", "b: it is a hard link to a, which is missing"},
        {"a | .wh.a | b&a", "missing"},
        {"d/ d/b&d", "d/b: it is a hard link to d, which is a folder"},
        {"f f/x", "f/x: f is not a folder"},
        {"a>b b>a a/x", "a/x: its path has too many"},
        {"a>", "a: it is a link to nothing"},
        {"d/x | d/.wh.", "d/.wh.: it is a whiteout that names no file"},
        {"d/x | d/.wh..", "names no file"},
        {"d/x | d/.wh...", "names no file"},
        {"..=1", "the root must be a folder"},
    };
    for (EACH(row, cases)) {
        auto_bench *it = bench_new();
        check_refused(it, apply(it, (*row)[0]), (*row)[1]);
    }
}

static void names_and_depth_are_bounded(void **state)
{
    auto_bench *it = bench_new();
    assert_ok(apply(it, PATH("%0255d", 0)));
    check_refused(it, apply(it, PATH("%0256d", 0)), "too long");

    auto_buf path = {0};
    for (int i = 0; i < TREE_DEPTH_MAX; i++)
        buf_add_text(&path, "d/");
    assert_ok(apply(it, path.data));
    check_refused(it, apply(it, PATH("l>%s l/x", path.data)), "folders deep");

    /* Only through a link can a path outgrow a name in the archive. */
    buf_clear(&path);
    for (int i = 0; i < 15; i++)
        buf_printf(&path, "%0255d/", 1);
    assert_ok(apply(it, PATH("m>%s", path.data)));
    assert_ok(apply(it, PATH("m/%0254d", 0)));
    check_refused(it, apply(it, PATH("m/%0255d", 0)), "too long");

    buf_clear(&path);
    add_repeated(&path, '/', 2000);
    check_refused(it, apply(it, PATH("n>%s n/x", path.data)), "too many steps");
}

static void counts_are_bounded(void **state)
{
    auto_bench *it = bench_new();
    it->tree.root->child_count = TREE_FOLDER_MAX - 1;
    assert_ok(apply(it, "a | .wh.a b b"));
    check_refused(it, apply(it, "c"), "its folder has more than");

    it->tree.entry_count = TREE_ENTRIES_MAX - 2;
    check_refused(it, apply(it, "b/implied/x"), "more than 2000000 entries");

    it->tree.entry_count = 0;
    it->tree.memory = TREE_MEMORY_MAX - KIB;
    check_refused(it, apply(it, PATH("b>%02000d b", 0)), "too large in all");
}

static void attributes_are_bounded(void **state)
{
    static const uint8_t value[LAYER_XATTRS_MAX];
    auto_buf long_value = {0};
    auto_buf long_name = {0};
    tar_pair_add(&long_value, "user.a", bytes_of(value, sizeof value));
    tar_pair_add(&long_name, PATH("user.%0251d", 0), BYTES(""));
    const struct tar_entry cases[] = {
        {TAR_FILE, "a", "too large", .xattrs = buf_bytes(&long_value)},
        {TAR_FILE, "a", "too large", .xattrs = buf_bytes(&long_name)},
        {TAR_FILE, "a", "out of range", .uid = UINT32_MAX},
        {TAR_BLOCK_DEVICE, "a", "out of range", .device_major = 4096},
        {TAR_OTHER, "a", "unknown type"},
    };
    for (EACH(entry, cases)) {
        auto_bench *it = bench_new();
        auto_buf tar = {0};
        tar_add_header(&tar, entry);
        check_refused(it, apply_tar(it, &tar), entry->link);
    }
}

/* Each record is "key=value", of at least 6 and at most 95 bytes. */
static void add_sparse(struct buf *tar, const char *records, const char *content)
{
    auto_free char *copy = must(strdup(records));
    auto_buf text = {0};
    for (char *rest = copy, *record; (record = strsep(&rest, " "));)
        buf_printf(&text, "%zu GNU.sparse.%s\n", strlen(record) + 15, record);
    tar_add_header(tar, &(struct tar_entry){(enum tar_type)'x', .size = (int64_t)text.len});
    buf_add(tar, text.data, text.len);
    tar_add_padding(tar, (int64_t)text.len);
    add_entries(tar, PATH("s=%s", content));
}

static void maps_of_holes_must_add_up(void **state)
{
    static const char *const cases[][3] = {
        {"size=9 map=4,1,2,1", "ab", "map of holes"},
        {"size=9 map=0,3", "ab", "map of holes"},
        {"size=9 map=0,1", "ab", "map of holes"},
        {"size=9 map=8,2", "ab", "map of holes"},
        {"size=9 map=0,2,4", "ab", "map of holes"},
        {"size=9 map=0,", "ab", "map of holes"},
        {"size=-1", "", "map of holes"},
        {"map=0,2", "ab", "map of holes"},
        {"major=2 realsize=2", "ab", "map of holes"},
        {"major=1 realsize=2", "999999999999999999\n0\n", "map of holes"},
        {"size=1000000000000000000 map=0,2", "ab", "image-size-limit"},
    };
    for (EACH(row, cases)) {
        auto_bench *it = bench_new();
        auto_buf tar = {0};
        add_sparse(&tar, (*row)[0], (*row)[1]);
        check_refused(it, apply_tar(it, &tar), (*row)[2]);
    }
}

static void add_gzip(struct buf *out, struct bytes data)
{
    z_stream stream = {.next_in = (uint8_t *)data.at, .avail_in = (unsigned)data.len};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    stream.avail_out = (unsigned)deflateBound(&stream, data.len);
    stream.next_out = (uint8_t *)buf_reserve(out, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    buf_grew(out, stream.total_out);
    deflateEnd(&stream);
}

static void add_zstd(struct buf *out, struct bytes data)
{
    size_t room = ZSTD_compressBound(data.len);
    buf_add(out, "\x50\x2a\x4d\x18\x01\0\0\0!", 9); /* a frame to be skipped */
    buf_grew(out, ZSTD_compress(buf_reserve(out, room), room, data.at, data.len, 1));
}

static void (*const compressors[])(struct buf *, struct bytes) = {add_gzip, add_zstd};

static void compressed_streams_may_have_parts_but_no_cuts(void **state)
{
    auto_buf tar = {0};
    add_entries(&tar, "a=1 b=2");
    tar_add_end(&tar);
    for (EACH(add, compressors)) {
        auto_buf blob = {0};
        (*add)(&blob, bytes_of(tar.data, 700));
        (*add)(&blob, BYTES(""));
        (*add)(&blob, bytes_of(tar.data + 700, tar.len - 700));
        auto_bench *it = bench_new();
        for (size_t len = 0; len < blob.len; len++)
            check_refused(it, apply_blob(it, bytes_of(blob.data, len), buf_bytes(&tar)), "");
        assert_ok(apply_blob(it, buf_bytes(&blob), buf_bytes(&tar)));
        check_tree(it, "a=1 b=2", "parts");
    }
}

static void bombs_are_stopped(void **state)
{
    /* All of it lies after the end marker. */
    auto_buf zeros = {0};
    add_repeated(&zeros, 0, 2 * MIB);
    for (EACH(add, compressors)) {
        auto_buf blob = {0};
        (*add)(&blob, buf_bytes(&zeros));
        auto_bench *it = bench_new();
        it->meter.limit = 4 * MIB;
        assert_ok(apply_blob(it, buf_bytes(&blob), buf_bytes(&zeros)));
        assert_ok(apply_blob(it, buf_bytes(&blob), buf_bytes(&zeros)));
        check_refused(it, apply_blob(it, buf_bytes(&blob), buf_bytes(&zeros)), "4 MiB");
    }
    /* Empty frames that ask for windows of 128 and 256 MiB. */
    auto_bench *it = bench_new();
    assert_ok(apply_blob(it, BYTES("\x28\xb5\x2f\xfd\0\x88\x01\0\0"), BYTES("")));
    check_refused(it, apply_blob(it, BYTES("\x28\xb5\x2f\xfd\0\x90\x01\0\0"), BYTES("")), "memory");
}

static void a_layer_may_lack_its_end_but_not_content(void **state)
{
    auto_bench *it = bench_new();
    auto_buf tar = {0};
    add_entries(&tar, "a=123");
    tar.len = TAR_BLOCK + 2;
    check_refused(it, apply_tar(it, &tar), "a: the archive is cut short");
    tar.len++;
    assert_ok(apply_tar(it, &tar));
    check_tree(it, "a=123", "no end");
}

/* The checksums are mended, so that the damage gets past them. */
static void damage_never_crashes(void **state)
{
    auto_buf good = {0};
    add_entries(&good, "d/ l>d l/x=1 h&d/x d/.wh.y");
    add_sparse(&good, "size=9 map=0,1,4,1 name=t", "ab");
    unsigned seed = 1;
    for (int round = 0; round < 1500; round++) {
        auto_buf tar = {0};
        buf_add(&tar, good.data, good.len);
        char *block = tar.data + (size_t)rand_r(&seed) % (tar.len / TAR_BLOCK) * TAR_BLOCK;
        static const int fields[] = {0, 1, 2, 15, 20, 30, 108, 124, 133, 156, 156, 157, 386, 482};
        for (int i = 0; i < 3; i++)
            block[fields[(size_t)rand_r(&seed) % ARRAY_LEN(fields)]] =
                "\0\x80\xff/.,01257SxLK"[rand_r(&seed) % 15];
        unsigned sum = 0;
        memset(block + 148, ' ', 8);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (uint8_t)block[i];
        snprintf(block + 148, 8, "%06o", sum);
        auto_bench *it = bench_new();
        check(apply_tar(it, &tar) == 0 || it->err.status == 400, "%s", it->err.message);
    }
}

static json_t *derive(struct bench *it, const char *layers, const char *wishes, const char *managed)
{
    assert_ok(apply(it, layers));
    auto_json *config = JSON("{so}", "config", parse_json(wishes));
    return config_derive(&it->tree, config, managed, "", &it->err);
}

#define ACCOUNTS                                                                                   \
    "etc/passwd>../real etc/group=staff:x:50:\n "                                                  \
    "real=#app:x:7:7::/no:\nbroken\ntoor:x:0:0::/root:\napp:x:7:8::/home/app:/bin/sh\n\xff:x:9:9"

static void users_are_resolved(void **state)
{
    static const char *const cases[][3] = {
        {ACCOUNTS, "", "toor 0 0 /root"},
        {ACCOUNTS, "app", "app 7 8 /home/app"},
        {ACCOUNTS, "7", "app 7 8 /home/app"},
        {ACCOUNTS, "app:staff", "app 7 50 /home/app"},
        {ACCOUNTS, "7:99", "app 7 99 /home/app"},
        {ACCOUNTS, "app:", "app 7 8 /home/app"},
        {ACCOUNTS, ":staff", "toor 0 50 /root"},
        {ACCOUNTS, "65532", "65532 65532 0 /"},
        {ACCOUNTS, "broken", "\"broken\" is not in its /etc/passwd"},
        {ACCOUNTS, "app:none", "not in its /etc/group"},
        {ACCOUNTS, "4294967296", "not in its /etc/passwd"},
        {ACCOUNTS, "9", "malformed"},
        {"", "", "root 0 0 /"},
        {"etc/passwd/", "root:root", "root 0 0 /"},
    };
    for (EACH(row, cases)) {
        auto_bench *it = bench_new();
        auto_json *got = derive(it, (*row)[0], PATH("{'User': '%s'}", (*row)[1]), "");
        if (!got)
            check_refused(it, -1, (*row)[2]);
        else
            assert_string_equal(PATH("%s %d %d %s", json_text_at(got, "user"),
                                     (int)json_int_at(got, "uid"), (int)json_int_at(got, "gid"),
                                     json_text_at(got, "home")),
                                (*row)[2]);
    }
}

static void env_and_workdir_apply(void **state)
{
    auto_bench *it = bench_new();
    auto_json *config = derive(it, "l>real f",
                               "{'Env': ['PATH=/p', 'A=1', 'A=', 'B', '=c', 4, 'HOME=/h'],"
                               " 'WorkingDir': 'l/./w/'}",
                               "");
    assert_json(config, "{'user': 'root', 'uid': 0, 'gid': 0, 'home': '/h', 'cwd': '/l/w',"
                        " 'env': {'PATH': '/p', 'A': ''}}");
    check_tree(it, "f l>real real/ real/w/", "WORKDIR");
    assert_null(derive(it, "", "{'WorkingDir': '/f'}", ""));
    check_refused(it, -1, "WORKDIR /f: f is not a folder");
}

static void the_managed_user_takes_over_its_name(void **state)
{
    static const char *const cases[][2] = {
        {"etc/passwd=ubuntu:x:5:5::/h:\nb:x:6:6::/:",
         "ubuntu:x:1000:1000::/vercel:/bin/sh\nb:x:6:6::/:\n"},
        {"", "root:x:0:0:root:/root:/bin/sh\nubuntu:x:1000:1000::/vercel:/bin/sh\n"},
    };
    for (EACH(row, cases)) {
        auto_bench *it = bench_new();
        auto_json *config = derive(it, (*row)[0], "null", "ubuntu");
        assert_string_equal(json_text_at(config, "cwd"), "/vercel");
        auto_buf passwd = {0};
        assert_int_equal(tree_read_file(&it->tree, "etc/passwd", MIB, &passwd, &it->err), 1);
        assert_string_equal(passwd.data, (*row)[1]);
    }
}

/* clang-format off */
#define BLOB(digit) "'digest': 'sha256:" HEX #digit "', 'size': " #digit
#define LINUX "'platform': {'os': 'linux', 'architecture': "

static const char worst_first[] =
    "{'manifests': ["
    "{" BLOB(1) ", " LINUX "'arm64'}},"
    "{" BLOB(2) "},"
    "{" BLOB(3) ", " LINUX "'amd64', 'variant': 'v3'}},"
    "{" BLOB(4) ", " LINUX "'amd64'}}]}";

static const char *const with_strangers[] = {
    "{'manifests': ["
    "{" BLOB(1) ", 'mediaType': 'application/xml'},"
    "{" BLOB(2) ", 'artifactType': 'application/x.signature'},"
    "{" BLOB(3) ", 'artifactType': 'application/vnd.oci.image.config.v1+json'}]}",

    "{'manifests': ["
    "{" BLOB(1) ", " LINUX "'amd64'}, 'mediaType': 'application/x.manifest.v9'},"
    "{" BLOB(2) ", " LINUX "'amd64'}, 'artifactType': 'application/x.signature'},"
    "{" BLOB(3) ", " LINUX "'amd64'}, 'mediaType': '" DOCKER_MANIFEST "'},"
    "{" BLOB(4) ", " LINUX "'amd64'}, 'mediaType': '" OCI_MANIFEST "'}]}",
};
/* clang-format on */

static void an_index_yields_the_plainest_amd64(void **state)
{
    auto_json *index = parse_json(worst_first);
    struct oci_blob blob;
    struct error err;
    for (size_t best = 4; best > 1; best--) {
        assert_ok(oci_index_choose(index, &blob, &err));
        assert_int_equal(blob.size, best);
        json_array_remove(json_object_get(index, "manifests"), best - 1);
    }
    assert_int_equal(oci_index_choose(index, &blob, &err), -1);
    assert_contains(err.message, "only for linux/arm64");
}

static void an_index_may_list_what_is_no_image(void **state)
{
    for (EACH(text, with_strangers)) {
        auto_json *index = parse_json(*text);
        struct oci_blob blob;
        assert_ok(oci_index_choose(index, &blob, &(struct error){0}));
        assert_int_equal(blob.size, 3);
    }
}

static void an_index_cannot_be_a_manifest_too(void **state)
{
    static const char *const cases[] = {"'layers': []", "'mediaType': '" OCI_MANIFEST "'"};
    for (EACH(member, cases)) {
        auto_json *index = parse_json(PATH("{'manifests': [{" BLOB(1) "}], %s}", *member));
        struct error err;
        assert_int_equal(oci_index_choose(index, &(struct oci_blob){0}, &err), -1);
        assert_contains(err.message, "part index");
    }
}

static void a_rootfs_must_be_of_layers(void **state)
{
    auto_json *config =
        parse_json("{'os': 'linux', 'architecture': 'amd64', 'rootfs': {'type': 'layers'}}");
    struct error err;
    assert_ok(oci_config_check(config, 0, &err));
    json_put_text(json_object_get(config, "rootfs"), "type", "blocks");
    assert_int_equal(oci_config_check(config, 0, &err), -1);
    assert_contains(err.message, "unknown type");
}

static void bad_manifests_are_explained(void **state)
{
    static const char *const cases[][2] = {
        {"{'schemaVersion': 1}", "schema 1"},
        {"{'layers': []}", "lacks"},
        {"{'mediaType': '" OCI_INDEX "', 'config': {" BLOB(1) "}, 'layers': []}", "part index"},
        {"{'config': {'mediaType': 'chart', " BLOB(1) "}, 'layers': []}", "not a container image"},
        {"{'config': {" BLOB(1) "000000000}, 'layers': []}", "too large"},
        {"{'config': {" BLOB(1) "}, 'layers': [{'mediaType': 'text/plain'}]}", "layer 1 is text"},
        {"{'config': {'digest': 'sha256:" HEX "0/..', 'size': 1}, 'layers': []}", "not SHA-256"},
        {"{'config': {'digest': 'sha256:" HEX "0', 'size': -1}, 'layers': []}", "no size"},
    };
    for (EACH(row, cases)) {
        auto_json *document = parse_json((*row)[0]);
        struct oci_manifest manifest;
        struct error err;
        assert_int_equal(oci_manifest_read(document, &manifest, &err), -1);
        assert_contains(err.message, (*row)[1]);
    }
}

RUN_TESTS(TEST(layers_merge), TEST(impossible_entries_are_named), TEST(names_and_depth_are_bounded),
          TEST(counts_are_bounded), TEST(attributes_are_bounded), TEST(maps_of_holes_must_add_up),
          TEST(compressed_streams_may_have_parts_but_no_cuts), TEST(bombs_are_stopped),
          TEST(a_layer_may_lack_its_end_but_not_content), TEST(damage_never_crashes),
          TEST(users_are_resolved), TEST(env_and_workdir_apply),
          TEST(the_managed_user_takes_over_its_name), TEST(an_index_yields_the_plainest_amd64),
          TEST(an_index_may_list_what_is_no_image), TEST(an_index_cannot_be_a_manifest_too),
          TEST(a_rootfs_must_be_of_layers), TEST(bad_manifests_are_explained))
