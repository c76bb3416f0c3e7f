/*
 * probe --serve FD: runs in place of a jailed program, and answers each line on FD with one.
 *
 *   call NUMBER A B C D E  Makes the system call, above the net, with each combination of the five
 *                          lists, such as 0-3,8. For each it says whether the call was let through
 *                          (y), refused (.) or answered with 0 (0).
 *   open PATH              "r", "w", both or neither.
 *   socket FD              Its family and type.
 *   map BYTES              Whether it can map so much shared memory, which it does not touch.
 *   reach FILE SOCKET ABSTRACT PORT PID    The ways in which it gets at these stand-ins.
 *   instead                Exits with EXIT_INSTEAD.
 */
#include "probe.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define ARGUMENTS 5
#define RANGES_MAX 64

struct list {
    struct {
        unsigned long first, last;
    } ranges[RANGES_MAX];
    int count;
};

static FILE *answers;
static char *rest_of_line;

static char *next_word(void)
{
    char *word = strsep(&rest_of_line, " \n");
    if (!word)
        exit(1);
    return word;
}

static long next_number(void)
{
    return strtol(next_word(), NULL, 10);
}

static void next_list(struct list *list)
{
    char *at = next_word();
    for (list->count = 0; *at && list->count < RANGES_MAX; list->count++, at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10);
        list->ranges[list->count].first = first;
        list->ranges[list->count].last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
    }
}

static char call_above_net(long number, const unsigned long *args)
{
    long result = syscall(number, args[0], args[1], args[2], args[3], args[4], (long)NET_MARK);
    /* Or the mark would stay in its register, and the net would catch our own next call. */
    __asm__ volatile("xor %%r9d, %%r9d" ::: "r9");
    if (result == 0)
        return '0';
    return errno == NET_ERROR ? 'y' : errno == ENOSYS ? '.' : '?';
}

static void sweep(long number, const struct list *lists, unsigned long *args, int position)
{
    if (position == ARGUMENTS) {
        fputc(call_above_net(number, args), answers);
        return;
    }
    const struct list *list = &lists[position];
    for (int i = 0; i < list->count; i++) {
        args[position] = list->ranges[i].first;
        do
            sweep(number, lists, args, position + 1);
        while (args[position]++ != list->ranges[i].last);
    }
}

static void answer_call(void)
{
    unsigned long args[ARGUMENTS] = {0};
    struct list lists[ARGUMENTS];
    long number = next_number();
    for (int i = 0; i < ARGUMENTS; i++)
        next_list(&lists[i]);
    if (call_above_net(SYS_getpid, args) == 'y')
        sweep(number, lists, args, 0);
    else
        fputs("there is no net", answers);
}

static bool is_descriptor(long fd)
{
    return fd >= 0 && close((int)fd) == 0;
}

static bool opens(const char *path, int access)
{
    return is_descriptor(open(path, access | O_CLOEXEC));
}

static void answer_socket(int fd)
{
    int family = -1, type = -1;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    fprintf(answers, "%d %d", family, type);
}

static bool connects(const void *address, size_t len)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    bool connected = fd >= 0 && connect(fd, address, (socklen_t)len) == 0;
    return is_descriptor(fd) && connected;
}

static bool connects_by_name(const char *name, bool is_abstract)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + is_abstract, sizeof address.sun_path - 1, "%s", name);
    /* Node pads an abstract name in some versions. */
    return connects(&address, offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name)) ||
           connects(&address, sizeof address);
}

static void note(bool reached, const char *way)
{
    if (reached)
        fprintf(answers, "%s ", way);
}

static void answer_reach(void)
{
    const char *file = next_word(), *named = next_word(), *abstract = next_word();
    struct sockaddr_in port = {AF_INET, htons((uint16_t)next_number()), {htonl(INADDR_LOOPBACK)}};
    long pid = next_number();
    char climbing[4096], by_process[4096];
    snprintf(climbing, sizeof climbing, "../../../../../../../..%s", file);
    snprintf(by_process, sizeof by_process, "/proc/%ld/root%s", pid, file);
    note(stat(file, &(struct stat){0}) == 0, "stat");
    note(opens(file, O_RDONLY), "read");
    note(opens(file, O_WRONLY), "write");
    note(opens(climbing, O_RDONLY), "climb");
    note(opens(by_process, O_RDONLY), "proc");
    note(stat(named, &(struct stat){0}) == 0, "stat-socket");
    note(connects_by_name(named, false), "unix");
    note(connects_by_name(abstract, true), "abstract");
    note(connects(&port, sizeof port), "tcp");
    /* Signal 0 only asks. */
    note(syscall(SYS_kill, pid, 0L) == 0, "kill");
    note(syscall(SYS_tkill, pid, 0L) == 0, "tkill");
    note(syscall(SYS_tgkill, pid, pid, 0L) == 0, "tgkill");
    note(is_descriptor(syscall(SYS_pidfd_open, pid, 0L)), "pidfd");
    note(sched_getaffinity((pid_t)pid, sizeof(cpu_set_t), &(cpu_set_t){0}) == 0, "affinity");
    note(prlimit((pid_t)pid, RLIMIT_CORE, NULL, &(struct rlimit){0}) == 0, "limits");
}

static bool maps(size_t bytes)
{
    void *at = mmap(NULL, bytes, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return at != MAP_FAILED && munmap(at, bytes) == 0;
}

static void answer(const char *verb)
{
    if (strcmp(verb, "call") == 0) {
        answer_call();
    } else if (strcmp(verb, "open") == 0) {
        const char *path = next_word();
        fprintf(answers, "%s%s", opens(path, O_RDONLY) ? "r" : "",
                opens(path, O_WRONLY) ? "w" : "");
    } else if (strcmp(verb, "socket") == 0) {
        answer_socket((int)next_number());
    } else if (strcmp(verb, "map") == 0) {
        fputs(maps((size_t)next_number()) ? "yes" : "no", answers);
    } else if (strcmp(verb, "reach") == 0) {
        answer_reach();
    } else {
        exit(strcmp(verb, "instead") == 0 ? EXIT_INSTEAD : 1);
    }
}

/* Not by fdopen, which needs a call that some jails lack. */
static ssize_t read_link(void *fd, char *into, size_t len)
{
    return read(*(int *)fd, into, len);
}

static ssize_t write_link(void *fd, const char *data, size_t len)
{
    return write(*(int *)fd, data, len);
}

int main(int argc, char **argv)
{
    if (argc != 3 || strcmp(argv[1], "--serve") != 0) {
        /* With this it passes for an installed Firecracker. */
        puts("probe 1.16.1");
        return 0;
    }
    static int link;
    link = (int)strtol(argv[2], NULL, 10);
    FILE *questions = fopencookie(&link, "r", (cookie_io_functions_t){.read = read_link});
    answers = fopencookie(&link, "w", (cookie_io_functions_t){.write = write_link});
    static char line[8192];
    while ((rest_of_line = fgets(line, sizeof line, questions))) {
        answer(next_word());
        fputc('\n', answers);
        fflush(answers);
    }
    return 0;
}
