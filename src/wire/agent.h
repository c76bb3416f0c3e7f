/*
 * What keeper and agent say to each other. Both come from the same build, since the agent is part
 * of a memory template's key, so nothing here needs a version. Text is NUL-terminated.
 *
 * Channel 0 carries requests about the machine, one at a time; each gets DONE or FAILED. Every
 * command has a channel of its own, with flow control in both directions.
 *
 * So has every connection to a port, which speaks like a command: its two directions are stdin and
 * stdout, their window is AGENT_PORT_WINDOW, and HANG_UP and EXITED carry an agent_connection_end.
 */
#pragma once

#include "base/buf.h"

enum agent_message {
    /* To the agent, on channel 0. */
    AGENT_SETUP = 1,   /* networked (1), CAs for an image with none: stage all but the workspace */
    AGENT_PRELOAD,     /* shell lines: run each in the bare image, to warm caches */
    AGENT_REFRESH,     /* time in ns (8), entropy (32), host name, machine id, CA, more CAs */
    AGENT_MOUNT,       /* overlay options: mount the workspace and make it the root */
    AGENT_PARK,        /* get ready to be saved; the next request wakes a clone */
    AGENT_WAKE,        /* only that; it gets no answer */
    AGENT_SHUTDOWN,    /* grace in ms (4): end all processes, then flush and freeze the disks */
    AGENT_MOUNT_DRIVE, /* slot (4), enum agent_drive_flag (4), uid (4), gid (4), path */
    AGENT_FLUSH,       /* slot (4), as for the next two */
    AGENT_FREEZE,
    AGENT_THAW,
    AGENT_BEGIN_TRIAL, /* what is mounted from now on is for a rehearsal, */
    AGENT_END_TRIAL,   /* and is gone again */

    /* To the agent, on a command's channel. */
    AGENT_RUN,         /* a struct agent_run; gets DONE once the program runs, or FAILED */
    AGENT_STDIN,       /* bytes, at most AGENT_WINDOW beyond those that were TAKEN */
    AGENT_STDIN_CLOSE, /* close stdin once all is taken */
    AGENT_SIGNAL,      /* number (4) */
    AGENT_CREDIT,      /* count (4): so much more output may be sent */
    AGENT_RESIZE,      /* size (4) of the terminal */
    AGENT_HANG_UP,     /* nobody listens any more: close its terminal or its pipes */

    /* From the agent. */
    AGENT_READY, /* first on each connection; a serial port has only one */
    AGENT_DONE,
    AGENT_FAILED, /* enum agent_failure (4), text */
    AGENT_STDOUT,
    AGENT_STDERR,
    AGENT_STDIN_TAKEN,  /* count (4) */
    AGENT_STDIN_BROKEN, /* nothing reads stdin any more */
    AGENT_EXITED,       /* exit code (4); the last frame of a channel */

    AGENT_CONNECT,       /* to the agent: port (4); gets DONE once connected, or FAILED */
    AGENT_STDOUT_CLOSED, /* from the agent: the server has ended its direction */
};

enum agent_connection_end {
    AGENT_CONNECTION_CLOSED,
    AGENT_CONNECTION_RESET,
};

enum agent_failure {
    AGENT_FAILURE_OTHER,
    AGENT_FAILURE_NO_EXECUTABLE,
};

#define AGENT_WINDOW (1024 * KIB)
#define AGENT_PORT_WINDOW (256 * KIB)
/* How many processes may have a channel at once. */
#define AGENT_COMMANDS_MAX 1024
#define AGENT_ENTROPY_SIZE 32
/* The largest payload that an agent may send. */
#define AGENT_PAYLOAD_MAX (64 * KIB)

/* Where the stream is vsock, the agent listens here. Only guest root could take this port. */
#define AGENT_VSOCK_PORT 1

/* Every engine attaches the disks in this order. */
#define AGENT_IMAGE_DEVICE "/dev/vda"
#define AGENT_MODULES_DEVICE "/dev/vdb"
#define AGENT_SLOT_DEVICE_FORMAT "/dev/vd%c"
#define AGENT_SLOT_LETTER(slot) ((char)('c' + (slot)))

/* A slot is a disk whose content can be swapped. Whether it is read-only is fixed at boot. */
#define AGENT_DRIVES_MAX 4
enum {
    AGENT_WORKSPACE,
    AGENT_WRITABLE_DRIVES,
    AGENT_READ_ONLY_DRIVES = AGENT_WRITABLE_DRIVES + AGENT_DRIVES_MAX,
    AGENT_SLOTS = AGENT_READ_ONLY_DRIVES + AGENT_DRIVES_MAX,
};

#define AGENT_SLOT_IS_WRITABLE(slot) ((slot) < AGENT_READ_ONLY_DRIVES)

enum agent_drive_flag {
    AGENT_DRIVE_READ_ONLY = 1,
    AGENT_DRIVE_NEW, /* its top folder is to be the user's */
};

struct agent_run {
    uint32_t timeout_ms; /* 0 for none */
    uint32_t attach_stdin;
    uint32_t is_tool;       /* argv names one of wire/tools.h */
    uint32_t terminal_size; /* columns << 16 | rows, or 0 for pipes */
    uint32_t uid, gid;
    const char *user; /* whose supplementary groups apply */
    const char *cwd;
    char **argv, **env; /* NULL-terminated */
};

void agent_run_encode(const struct agent_run *run, struct buf *out);

/* The strings stay in `payload`. There is a spare slot before argv[0], for an interpreter. */
bool agent_run_decode(struct bytes payload, struct agent_run *ret);
void agent_run_free(struct agent_run *decoded);
