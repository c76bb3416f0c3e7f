/*
 * A double for the agent, which plays the script at the end of its own file; see script.mjs.
 *
 * As PID 1 it starts at once. Any other process, if it is guest root's, makes the real agent run
 * this program in its own place, with the stream to the keeper still open.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define HEADER_SIZE 8
/* The agent's stream is among its first descriptors. */
#define FIRST_FD 3
#define LAST_FD 7
#define SYSCALL_SIZE 2

enum operation {
    END,
    AWAIT,   /* a frame of the type `number` */
    SEND,    /* the data, `number` times or, for 0, without end */
    REPLY,   /* the same, for frames that are to get the channel of the one that was awaited */
    GO_BACK, /* by `number` bytes of script */
    PASS,    /* the data; after `number` bytes comes a socket that takes an hour to close */
    SHOUT,   /* the data, on a container's console and without end */
};

struct step {
    uint32_t operation, number, len;
};

static int stream = -1;
static uint8_t awaited[HEADER_SIZE];

static struct user_regs_struct stop_idle_agent(void)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_SEIZE, 1, 0, 0) < 0)
        err(1, "trace the agent");
    for (;; usleep(1000)) {
        ptrace(PTRACE_INTERRUPT, 1, 0, 0);
        waitpid(1, NULL, __WALL);
        ptrace(PTRACE_GETREGS, 1, 0, &registers);
        /* Then it had nothing to do, and so has said all that it had to. */
        if (registers.orig_rax == SYS_poll && (long)registers.rax < 0)
            return registers;
        ptrace(PTRACE_CONT, 1, 0, 0);
    }
}

static void set_call(struct user_regs_struct registers, long number, uint64_t first,
                     uint64_t second)
{
    registers.rip -= SYSCALL_SIZE;
    registers.orig_rax = -1;
    registers.rax = number;
    registers.rdi = first;
    registers.rsi = second;
    registers.rdx = 0;
    if (ptrace(PTRACE_SETREGS, 1, 0, &registers) < 0)
        err(1, "steer the agent");
}

static void take_over(const char *path)
{
    struct user_regs_struct idle = stop_idle_agent();
    for (int fd = FIRST_FD; fd <= LAST_FD; fd++) {
        set_call(idle, SYS_fcntl, fd, F_SETFD);
        for (int stop = 0; stop < 2; stop++) {
            ptrace(PTRACE_SYSCALL, 1, 0, 0);
            waitpid(1, NULL, __WALL);
        }
    }
    long words[32] = {0};
    strncpy((char *)words, path, sizeof words - 1);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        ptrace(PTRACE_POKEDATA, 1, idle.rsp + i * sizeof *words, words[i]);
    set_call(idle, SYS_execve, idle.rsp, 0);
    ptrace(PTRACE_DETACH, 1, 0, 0);
}

static bool is_connected(int fd)
{
    struct sockaddr_storage peer;
    return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}

/* In a microVM that has booted with this program for its agent. */
static int open_serial_port(void)
{
    glob_t found;
    mount("devtmpfs", "/dev", "devtmpfs", 0, NULL);
    glob("/drivers/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        syscall(SYS_finit_module, open(found.gl_pathv[i], O_RDONLY), "", 0);
    while (glob("/dev/vport*p1", 0, NULL, &found) != 0)
        usleep(1000);
    return open(found.gl_pathv[0], O_RDWR);
}

static int find_stream(void)
{
    struct stat status;
    for (int fd = FIRST_FD; fd <= LAST_FD; fd++)
        if (is_connected(fd) || (fstat(fd, &status) == 0 && S_ISCHR(status.st_mode)))
            return fd;
    return open_serial_port();
}

/* A serial port reads as ended while its machine is being saved. */
static void transfer(bool sends, uint8_t *data, size_t len)
{
    while (len > 0) {
        ssize_t n = sends ? write(stream, data, len) : read(stream, data, len);
        if (n <= 0) {
            usleep(1000);
            continue;
        }
        data += n;
        len -= (size_t)n;
    }
}

static size_t payload_len(const uint8_t *header)
{
    return (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3];
}

static void await(uint32_t type)
{
    static uint8_t payload[1 << 24];
    do {
        transfer(false, awaited, sizeof awaited);
        transfer(false, payload, payload_len(awaited));
    } while (awaited[0] != type);
}

/* Its peer reads nothing, so what it has queued can never be sent. */
static int make_lingering_socket(void)
{
    static const char filler[65536];
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "connect to itself");
    while (send(fd, filler, sizeof filler, MSG_DONTWAIT) > 0)
        continue;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 3600}, sizeof(struct linger));
    return fd;
}

/* Whoever closes a socket last does the waiting, so the reader must not be the quicker one. */
/* A single byte goes as urgent data. */
static void pass_lingering_socket(struct iovec data, struct iovec delay)
{
    int fd = make_lingering_socket();
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof fd)];
    } control = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    transfer(true, delay.iov_base, delay.iov_len);
    if (sendmsg(stream, &message, data.iov_len == 1 ? MSG_OOB : 0) < 0)
        err(1, "pass a socket");
    close(fd);
}

static void shout(uint8_t *data, size_t len)
{
    struct stat status;
    for (stream = LAST_FD; fstat(stream, &status) < 0 || !S_ISFIFO(status.st_mode); stream--)
        if (stream < FIRST_FD)
            errx(1, "there is no console");
    fcntl(stream, F_SETFL, 0);
    for (;;)
        transfer(true, data, len);
}

static void play(uint8_t *script)
{
    for (struct step step;; script += step.len) {
        memcpy(&step, script, sizeof step);
        script += sizeof step;
        if (step.operation == END)
            return;
        if (step.operation == AWAIT)
            await(step.number);
        if (step.operation == GO_BACK)
            script -= sizeof step + step.number;
        if (step.operation == SHOUT)
            shout(script, step.len);
        if (step.operation == PASS)
            pass_lingering_socket((struct iovec){script + step.number, step.len - step.number},
                                  (struct iovec){script, step.number});
        for (uint8_t *frame = script; step.operation == REPLY && frame < script + step.len;
             frame += HEADER_SIZE + payload_len(frame))
            memcpy(frame + 4, awaited + 4, 4);
        for (uint32_t sent = 0; (step.operation == SEND || step.operation == REPLY) &&
                                (step.number == 0 || sent < step.number);
             sent++)
            transfer(true, script, step.len);
    }
}

/* The file ends with the script's length. */
static uint8_t *load_script(const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &status) < 0)
        err(1, "%s", path);
    uint8_t *file = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    uint32_t len;
    uint8_t *end = file + status.st_size - sizeof len;
    memcpy(&len, end, sizeof len);
    close(fd);
    return end - len;
}

int main(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (getpid() != 1) {
        take_over(path);
        return 0;
    }
    stream = find_stream();
    fcntl(stream, F_SETFL, 0);
    play(load_script(path));
    for (;;)
        pause();
}
