/* A sandbox's certificate authority, as JSON with "key" and "certificate" in PEM. */
#pragma once

#include "base/json.h"

json_t *authority_generate(void);
