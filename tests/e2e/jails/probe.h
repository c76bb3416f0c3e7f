#pragma once

#include <errno.h>

/*
 * The net is a seccomp filter beneath the jail's. It fails each call whose sixth argument is the
 * mark. So a call that the jail lets through shows by this error, and is never carried out.
 */
#define NET_MARK 0x70726f62
#define NET_ERROR EHWPOISON

/* The probe's exit code if the jail's own program is not to be started after it. */
#define EXIT_INSTEAD 3
