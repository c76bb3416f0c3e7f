/* Reads the agent's stream. No guest can hold up the keeper, or have a core of it for free. */
#pragma once

#include "wire/frame.h"

struct keeper;

enum outcome {
    GOES_ON,
    FLUSHED, /* the workspace is complete on its disk */
    BROKEN,  /* see keeper->fault */
    VANISHED,
};

/* With the lock held: reads once, without waiting, and acts on the frames that are whole. */
enum outcome intake_read(struct keeper *keeper);

/* A frame of eight bytes costs the keeper system calls, and a guest next to nothing. */
struct pace {
    int64_t paid_until_ns;
};

/* Until when the stream is to be left unread, or NO_DEADLINE if it may be read now. */
int64_t pace_rest_until(const struct pace *pace);
