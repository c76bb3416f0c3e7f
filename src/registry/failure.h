/* How a pull fails. */
#pragma once

#include "base/error.h"

#define PULL_ERROR "image_pull_failed"
#define fail_pull(err, ...) fail(err, 400, PULL_ERROR, __VA_ARGS__)
/* The same for what may pass if it is tried again. */
#define STATUS_PASSING 503
#define fail_passing(err, ...) fail(err, STATUS_PASSING, PULL_ERROR, __VA_ARGS__)
