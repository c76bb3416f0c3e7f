#include "fuzz.h"

#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/io.h"

/* No target holds as many between runs, so the runs have leaked them. */
#define DESCRIPTORS_MAX 64

struct fuzz_target *fuzz_targets;

static char scratch[PATH_MAX];
static struct buf copies; /* of pointers */

void fuzz_fail(const char *file, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    printf("%s:%d: broken: ", file, line);
    vprintf(format, args);
    va_end(args);
    printf("\n");
    fflush(stdout);
    abort();
}

static void remove_scratch(void)
{
    dir_remove(scratch);
}

/* Inputs name hosts, and a bug could dial them. */
static void forbid_network(void)
{
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    INVARIANT(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(socket), 1,
                               SCMP_A0(SCMP_CMP_NE, AF_UNIX)) == 0);
    INVARIANT(seccomp_load(filter) == 0);
    seccomp_release(filter);
}

void fuzz_open(const struct fuzz_target *target)
{
    signal(SIGPIPE, SIG_IGN);
    path_format(scratch, "%s/sandlot-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    INVARIANT(mkdtemp(scratch) && chdir(scratch) == 0 && atexit(remove_scratch) == 0);
    forbid_network();
    if (target->open)
        target->open();
}

void fuzz_run(const struct fuzz_target *target, struct bytes in)
{
    fuzz_function *run = target->cases[fuzz_choice(&in, target->case_count)];
    run(in);
    for (size_t i = 0; i < copies.len / sizeof(void *); i++)
        free(((void **)copies.data)[i]);
    buf_clear(&copies);
    auto_fd lowest_free = dup(STDOUT_FILENO);
    INVARIANT(lowest_free < DESCRIPTORS_MAX);
}

bool fuzz_is_printable(const char *text)
{
    auto_json *utf8 = json_string(text);
    for (const uint8_t *c = (const uint8_t *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0))
            return false;
    return utf8;
}

bool fuzz_is_refusal(const struct error *err)
{
    return err->status / 100 == 4 && *err->code && *err->message && fuzz_is_printable(err->message);
}

uint64_t fuzz_number(struct bytes *in, size_t width)
{
    uint64_t value = 0;
    if (!bytes_take_uint(in, width, &value))
        in->len = 0;
    return value;
}

size_t fuzz_choice(struct bytes *in, size_t count)
{
    return (uint8_t)(fuzz_number(in, 1) - '0') % count;
}

static struct bytes take_copy(struct bytes *in, const char *end_mark, bool is_text)
{
    const uint8_t *end = in->len ? memmem(in->at, in->len, end_mark, strlen(end_mark)) : NULL;
    struct bytes part = {0}, mark;
    bytes_take(in, end ? (size_t)(end - in->at) : in->len, &part);
    bytes_take(in, end ? strlen(end_mark) : 0, &mark);
    void *copy = must(calloc(MAX(part.len + is_text, 1), 1));
    buf_add(&copies, &copy, sizeof copy);
    return bytes_of(part.len ? memcpy(copy, part.at, part.len) : copy, part.len);
}

struct bytes fuzz_part(struct bytes *in)
{
    return take_copy(in, FUZZ_SEPARATOR, false);
}

char *fuzz_text(struct bytes *in)
{
    return (char *)take_copy(in, FUZZ_SEPARATOR, true).at;
}

char *fuzz_line(struct bytes *in)
{
    return (char *)take_copy(in, "\n", true).at;
}

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.at, b.at, a.len) == 0);
}

bool bytes_have(struct bytes data, const char *text)
{
    return data.len > 0 && memmem(data.at, data.len, text, strlen(text));
}

int fuzz_file(struct bytes content)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    INVARIANT(fd >= 0 && io_write_at(fd, content, 0) == 0);
    return fd;
}

int fuzz_socket(struct bytes content, int *ret_peer)
{
    int fd;
    INVARIANT(io_socket_pair(&fd, ret_peer) == 0 && io_write_all(*ret_peer, content, 0) == 0 &&
              shutdown(*ret_peer, SHUT_WR) == 0);
    return fd;
}

void fuzz_drain(int fd, struct buf *into)
{
    static char chunk[64 * KIB];
    lseek(fd, 0, SEEK_SET);
    for (ssize_t n; (n = read(fd, chunk, sizeof chunk)) > 0;)
        buf_add(into, chunk, (size_t)n);
}
