/* Connections to the guest's own ports, for those that are published. Nothing here blocks. */
#pragma once

#include "wire/frame.h"

/* Returns false if the frame is for another kind of channel. */
bool ports_receive(const struct frame *frame);

/* One descriptor stands for them all, so that they do not slow the main loop. It may be -1. */
int ports_fd(void);
/* Call it when that is readable. */
void ports_serve(void);
