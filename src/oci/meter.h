/* Counts the tool's work: against the size limit, and as lines of progress for the daemon. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct meter {
    int64_t limit, unpacked;
    int report_fd; /* -1 for none */
    bool is_packing;
    int64_t done, total, next_report;
};

int meter_charge(struct meter *meter, int64_t unpacked, struct error *err);

void meter_begin(struct meter *meter, bool is_packing, int64_t total);
void meter_advance(struct meter *meter, int64_t done);

int meter_report(const struct meter *meter, const json_t *line);
