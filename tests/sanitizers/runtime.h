/*
 * What only the sanitized programs have. The product knows nothing of it: the linker sends calls of
 * NAME from other files to __wrap_NAME here, which may go on to __real_NAME. meson.build has the
 * names.
 */
#pragma once

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

/* reports.c: a FIFO. Keepers and jailed processes have no stderr that anybody reads. */
extern const char reports_path[];

/* reports.c: the verb that this process runs, for the heading of its reports. */
extern const char *reports_source;

/* faults.c: from now on, each of these signals makes the process commit a fault. */
void faults_listen(void);

/* forks.c: comes before a fork whose child must stay one thread. */
void forks_prepare(void);
