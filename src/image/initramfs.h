/* The guest's first root: the agent, and the drivers that it needs to reach the image. */
#pragma once

#include "base/crypto.h"
#include "base/error.h"

int initramfs_write(const char *kernel_dir, bool with_vsock, const char *path, struct error *err);

const struct digest *initramfs_agent_digest(void);

struct bytes initramfs_agent(void);
