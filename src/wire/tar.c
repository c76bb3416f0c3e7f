#include "wire/tar.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define BLOCK TAR_BLOCK
#define EXTENSION_MAX (256 * KIB)
#define OCTAL_ID_MAX 07777777U
#define XATTR_PREFIX "SCHILY.xattr."
#define OCTAL_MAX INT64_C(077777777777)

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
    char type, link[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
    char prefix[155], unused[12];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

enum {
    PAX = 'x',
    PAX_GLOBAL = 'g',
    GNU_NAME = 'L',
    GNU_LINK = 'K'
};

/* Numbers that PAX records give in place of the header's; -1 where they give none. */
struct overrides {
    int64_t size, mtime, uid, gid;
};

void tar_pair_add(struct buf *list, const char *name, struct bytes value)
{
    buf_add_terminated(list, name);
    buf_add_uint(list, 4, value.len);
    buf_add(list, value.at, value.len);
}

bool tar_pair_take(struct bytes *list, const char **ret_name, struct bytes *ret_value)
{
    uint32_t len;
    return bytes_take_text(list, ret_name) && bytes_take_u32(list, &len) &&
           bytes_take(list, len, ret_value);
}

void tar_extras_free(struct tar_extras *extras)
{
    buf_free(&extras->xattrs);
    buf_free(&extras->sparse);
}

static int64_t padding_for(int64_t size)
{
    return (BLOCK - size % BLOCK) % BLOCK;
}

static unsigned checksum_of(struct header header)
{
    memset(header.checksum, ' ', sizeof header.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

static ssize_t read_some(struct tar_reader *reader, void *into, size_t len, struct error *err)
{
    ssize_t n = reader->read(reader->source, into, len, err);
    return n == 0 ? fail_input(err, "the archive is cut short") : n;
}

int tar_read_raw(struct tar_reader *reader, void *into, size_t len, struct error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = read_some(reader, (char *)into + done, len - done, err);
        if (n < 0)
            return -1;
        done += (size_t)n;
    }
    return 0;
}

ssize_t tar_read(struct tar_reader *reader, void *into, size_t len, struct error *err)
{
    len = (size_t)MIN((int64_t)len, reader->content_left);
    ssize_t n = len > 0 ? read_some(reader, into, len, err) : 0;
    if (n > 0)
        reader->content_left -= n;
    return n;
}

static int skip_entry(struct tar_reader *reader, struct error *err)
{
    char skipped[8 * BLOCK];
    ssize_t n;
    while ((n = tar_read(reader, skipped, sizeof skipped, err)) > 0)
        continue;
    if (n < 0 || tar_read_raw(reader, skipped, (size_t)reader->padding_left, err) < 0)
        return -1;
    reader->padding_left = 0;
    return 0;
}

int64_t tar_number(const char *field, size_t len)
{
    bool binary = (uint8_t)field[0] == 0x80;
    size_t i = binary;
    while (!binary && i < len && field[i] == ' ')
        i++;
    int64_t value = 0;
    for (; i < len && (binary || (field[i] && field[i] != ' ')); i++) {
        if (value >= INT64_C(1) << 52 || (!binary && (field[i] < '0' || field[i] > '7')))
            return -1;
        value = binary ? value << 8 | (uint8_t)field[i] : value << 3 | (field[i] - '0');
    }
    return value;
}

#define NUMBER(field) tar_number(field, sizeof(field))

static int set_path(char to[PATH_MAX], const char *from, struct error *err)
{
    return text_copy(to, PATH_MAX, from) ? 0 : fail_input(err, "the archive has too long a name");
}

static int keep_pair(struct buf *list, const char *name, struct bytes value, struct error *err)
{
    tar_pair_add(list, name, value);
    return list->len > EXTENSION_MAX ? fail_input(err, "the archive has too long a header") : 0;
}

/* A NUL follows the value. */
static int apply_record(const char *key, struct bytes value, struct tar_extras *extras,
                        struct tar_entry *entry, struct overrides *numbers, struct error *err)
{
    const char *text = (const char *)value.at, *name;
    if ((name = text_after(key, XATTR_PREFIX)))
        return extras ? keep_pair(&extras->xattrs, name, value, err) : 0;
    if ((name = text_after(key, "GNU.sparse.")))
        return extras ? keep_pair(&extras->sparse, name, value, err)
                      : fail_input(err, "the archive has a sparse file, which is not supported");
    if (text_equal(key, "path") || text_equal(key, "linkpath"))
        return set_path(*key == 'p' ? entry->name : entry->link, text, err);
    if (text_equal(key, "mtime") && *text)
        numbers->mtime = MAX(strtoll(text, NULL, 10), 0);
    int64_t *number = text_equal(key, "size")  ? &numbers->size
                      : text_equal(key, "uid") ? &numbers->uid
                      : text_equal(key, "gid") ? &numbers->gid
                                               : NULL;
    if (number && *text && !text_to_int(text, 0, INT64_C(1) << 60, number))
        return fail_input(err, "the archive has a malformed %s", key);
    return 0;
}

/* Records are "LENGTH key=value\n", where the length counts the whole record. */
static int parse_pax(struct buf *records, struct tar_extras *extras, struct tar_entry *entry,
                     struct overrides *numbers, struct error *err)
{
    for (size_t at = 0; at < records->len;) {
        char *record = records->data + at, *value;
        size_t len = strtoul(record, &value, 10);
        if (*value != ' ' || len > records->len - at || len <= (size_t)(value - record) + 1 ||
            record[len - 1] != '\n')
            return fail_input(err, "the archive has a malformed PAX header");
        record[len - 1] = '\0';
        value++;
        const char *key = strsep(&value, "=");
        if (!value)
            return fail_input(err, "the archive has a malformed PAX header");
        struct bytes content = bytes_of(value, (size_t)(record + len - 1 - value));
        if (apply_record(key, content, extras, entry, numbers, err) < 0)
            return -1;
        at += len;
    }
    return 0;
}

static int read_extension(struct tar_reader *reader, char type, int64_t size,
                          struct tar_entry *entry, struct overrides *numbers, struct error *err)
{
    if (size > EXTENSION_MAX)
        return fail_input(err, "the archive has too long a header");
    auto_buf text = {0};
    size_t padded = (size_t)(size + padding_for(size));
    if (tar_read_raw(reader, buf_reserve(&text, padded), padded, err) < 0)
        return -1;
    buf_grew(&text, (size_t)size);
    if (type == PAX || type == PAX_GLOBAL)
        return type == PAX ? parse_pax(&text, reader->extras, entry, numbers, err) : 0;
    return set_path(type == GNU_NAME ? entry->name : entry->link, text.data, err);
}

/* Fills in what no extension has given. */
static int apply_header(const struct header *header, const struct overrides *numbers,
                        bool has_extras, struct tar_entry *entry, struct error *err)
{
    bool prefixed = memcmp(header->magic, "ustar", sizeof header->magic) == 0 && header->prefix[0];
    if (!*entry->name)
        snprintf(entry->name, PATH_MAX, "%.*s%s%.*s", prefixed ? (int)sizeof header->prefix : 0,
                 header->prefix, prefixed ? "/" : "", (int)sizeof header->name, header->name);
    if (!*entry->link)
        snprintf(entry->link, PATH_MAX, "%.*s", (int)sizeof header->link, header->link);
    entry->size = numbers->size < 0 ? NUMBER(header->size) : numbers->size;
    entry->mode = (unsigned)NUMBER(header->mode) & 07777;
    entry->mtime = numbers->mtime < 0 ? MAX(NUMBER(header->mtime), 0) : numbers->mtime;
    if (header->type == '\0' || header->type == '7')
        entry->type = TAR_FILE;
    else
        entry->type = strchr(has_extras ? "0123456" : "0125", header->type)
                          ? (enum tar_type)header->type
                          : TAR_OTHER;
    if (entry->type != TAR_FILE && entry->type != TAR_OTHER)
        entry->size = 0;

    bool is_device = entry->type == TAR_CHARACTER_DEVICE || entry->type == TAR_BLOCK_DEVICE;
    int64_t uid = numbers->uid < 0 ? NUMBER(header->uid) : numbers->uid;
    int64_t gid = numbers->gid < 0 ? NUMBER(header->gid) : numbers->gid;
    int64_t major = is_device ? NUMBER(header->major) : 0;
    int64_t minor = is_device ? NUMBER(header->minor) : 0;
    if (has_extras && (uint64_t)(uid | gid | major | minor) > UINT32_MAX)
        return fail_input(err, "%.200s: its owner or device number is out of range", entry->name);
    entry->uid = (uint32_t)uid;
    entry->gid = (uint32_t)gid;
    entry->device_major = (uint32_t)major;
    entry->device_minor = (uint32_t)minor;
    return 0;
}

int tar_next(struct tar_reader *reader, struct tar_entry *ret, struct error *err)
{
    static const struct header end_marker;
    if (skip_entry(reader, err) < 0)
        return -1;
    ret->name[0] = ret->link[0] = '\0';
    struct overrides numbers = {-1, -1, -1, -1};
    struct tar_extras *extras = reader->extras;
    if (extras)
        tar_extras_free(extras);
    struct header header;
    for (;;) {
        if (tar_read_raw(reader, &header, BLOCK, err) < 0)
            return -1;
        if (memcmp(&header, &end_marker, BLOCK) == 0)
            return 0;
        if (NUMBER(header.checksum) != checksum_of(header) || NUMBER(header.size) < 0 ||
            NUMBER(header.mode) < 0)
            return fail_input(err, "the archive is not a tar file, or is damaged");
        if (!memchr((char[]){PAX, PAX_GLOBAL, GNU_NAME, GNU_LINK}, header.type, 4))
            break;
        if (read_extension(reader, header.type, NUMBER(header.size), ret, &numbers, err) < 0)
            return -1;
    }
    if (apply_header(&header, &numbers, extras != NULL, ret, err) < 0)
        return -1;
    ret->xattrs = extras ? buf_bytes(&extras->xattrs) : (struct bytes){0};
    if (extras)
        memcpy(extras->header, &header, BLOCK);
    reader->content_left = ret->size;
    reader->padding_left = padding_for(ret->size);
    return 1;
}

static void add_block(struct buf *out, char type, const struct tar_entry *entry, int64_t size)
{
    struct header header = {.type = type, .magic = "ustar", .version = {'0', '0'}};
    memcpy(header.name, entry->name, strnlen(entry->name, sizeof header.name));
    memcpy(header.link, entry->link, strnlen(entry->link, sizeof header.link));
    snprintf(header.mode, sizeof header.mode, "%07o", entry->mode & 07777);
    snprintf(header.uid, sizeof header.uid, "%07o", MIN(entry->uid, OCTAL_ID_MAX));
    snprintf(header.gid, sizeof header.gid, "%07o", MIN(entry->gid, OCTAL_ID_MAX));
    if (type == TAR_CHARACTER_DEVICE || type == TAR_BLOCK_DEVICE) {
        snprintf(header.major, sizeof header.major, "%07o", entry->device_major & OCTAL_ID_MAX);
        snprintf(header.minor, sizeof header.minor, "%07o", entry->device_minor & OCTAL_ID_MAX);
    }
    snprintf(header.size, sizeof header.size, "%011" PRIo64, size > OCTAL_MAX ? 0 : size);
    snprintf(header.mtime, sizeof header.mtime, "%011" PRIo64,
             MAX(0, MIN(entry->mtime, OCTAL_MAX)));
    snprintf(header.checksum, sizeof header.checksum, "%06o", checksum_of(header));
    buf_add(out, &header, BLOCK);
}

static void add_record(struct buf *records, const char *prefix, const char *key, struct bytes value)
{
    size_t bare = strlen(prefix) + strlen(key) + value.len + strlen(" =\n"), len = bare + 1;
    while ((size_t)snprintf(NULL, 0, "%zu", len) != len - bare)
        len++;
    buf_printf(records, "%zu %s%s=", len, prefix, key);
    buf_add(records, value.at, value.len);
    buf_add_text(records, "\n");
}

static void add_number_above(struct buf *records, const char *key, int64_t value, int64_t max)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    if (value > max)
        add_record(records, "", key, bytes_of_text(digits));
}

void tar_add_header(struct buf *out, const struct tar_entry *entry)
{
    auto_buf records = {0};
    if (strlen(entry->name) > sizeof((struct header *)0)->name)
        add_record(&records, "", "path", bytes_of_text(entry->name));
    if (strlen(entry->link) > sizeof((struct header *)0)->link)
        add_record(&records, "", "linkpath", bytes_of_text(entry->link));
    add_number_above(&records, "size", entry->size, OCTAL_MAX);
    add_number_above(&records, "uid", entry->uid, OCTAL_ID_MAX);
    add_number_above(&records, "gid", entry->gid, OCTAL_ID_MAX);
    const char *name;
    for (struct bytes rest = entry->xattrs, value; tar_pair_take(&rest, &name, &value);)
        add_record(&records, XATTR_PREFIX, name, value);
    if (records.len > 0) {
        add_block(out, PAX, entry, (int64_t)records.len);
        buf_add(out, records.data, records.len);
        tar_add_padding(out, (int64_t)records.len);
    }
    add_block(out, (char)entry->type, entry, entry->size);
}

static const char zeros[2 * BLOCK];

void tar_add_padding(struct buf *out, int64_t size)
{
    buf_add(out, zeros, (size_t)padding_for(size));
}

void tar_add_end(struct buf *out)
{
    buf_add(out, zeros, sizeof zeros);
}

/* `pending` holds the header, and goes out with the first of the content. */
static int write_content(const struct tar_writer *writer, int fd, int64_t size, const char *path,
                         struct buf *pending, struct error *err)
{
    for (int64_t left = size; left > 0;) {
        ssize_t n = io_read_some(fd, pending, (size_t)MIN(left, 256 * KIB), NO_DEADLINE);
        if (n <= 0)
            return n < 0 ? fail_input(err, "read %s: %m", path)
                         : fail_input(err, "%s shrank while it was being read", path);
        left -= n;
        if (left > 0 && writer->write(writer->sink, buf_bytes(pending), err) < 0)
            return -1;
        if (left > 0)
            buf_clear(pending);
    }
    tar_add_padding(pending, size);
    return writer->write(writer->sink, buf_bytes(pending), err);
}

int tar_write_path(const struct tar_writer *writer, int dir_fd, const char *path, const char *name,
                   struct error *err)
{
    struct stat status;
    if (fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? fail_missing(err, "%s: %m", path)
                               : fail_input(err, "%s: %m", path);
    struct tar_entry entry = {.mode = status.st_mode & 07777, .mtime = status.st_mtime};
    if (set_path(entry.name, name, err) < 0)
        return -1;
    auto_fd fd = -1;
    if (S_ISDIR(status.st_mode)) {
        entry.type = TAR_DIRECTORY;
    } else if (S_ISLNK(status.st_mode)) {
        entry.type = TAR_SYMLINK;
        if (readlinkat(dir_fd, path, entry.link, sizeof entry.link - 1) < 0)
            return fail_input(err, "read the link %s: %m", path);
    } else if (S_ISREG(status.st_mode)) {
        entry.type = TAR_FILE;
        entry.size = status.st_size;
        fd = openat(dir_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            return fail_input(err, "open %s: %m", path);
    } else {
        return TAR_OTHER;
    }
    auto_buf pending = {0};
    tar_add_header(&pending, &entry);
    return write_content(writer, fd, entry.size, path, &pending, err) < 0 ? -1 : (int)entry.type;
}
