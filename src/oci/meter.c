#include "oci/meter.h"

#include <inttypes.h>

#include "base/io.h"

#define REPORT_EVERY_MS 200

int meter_charge(struct meter *meter, int64_t unpacked, struct error *err)
{
    if (unpacked > meter->limit - meter->unpacked)
        return fail_input(err, "the image unpacks to more than image-size-limit, %" PRId64 " MiB",
                          meter->limit / MIB);
    meter->unpacked += unpacked;
    return 0;
}

int meter_report(const struct meter *meter, const json_t *line)
{
    auto_buf text = {0};
    json_append(line, &text);
    buf_add_text(&text, "\n");
    return io_write_all(meter->report_fd, buf_bytes(&text), NO_DEADLINE);
}

void meter_begin(struct meter *meter, bool is_packing, int64_t total)
{
    meter->is_packing = is_packing;
    meter->total = total;
    meter->done = meter->next_report = 0;
    meter_advance(meter, 0);
}

void meter_advance(struct meter *meter, int64_t done)
{
    meter->done += done;
    if (meter->report_fd < 0 || (monotonic_ms() < meter->next_report && meter->done < meter->total))
        return;
    meter->next_report = deadline_in(REPORT_EVERY_MS);
    auto_json *line = JSON("{sb sI sI}", "isPacking", meter->is_packing, "done",
                           (json_int_t)meter->done, "total", (json_int_t)meter->total);
    meter_report(meter, line);
}
