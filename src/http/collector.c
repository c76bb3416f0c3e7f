#include "http/collector.h"

/* An empty value may have no callback of its own, so a value is ended by what follows it. */
static void end_value(struct field_collector *collector)
{
    struct buf *fields = collector->into;
    if (!collector->in_value)
        return;
    while (fields->data[fields->len - 1] == ' ' || fields->data[fields->len - 1] == '\t')
        fields->len--;
    buf_add(fields, "", 1);
    collector->in_value = false;
}

void collector_add_name(struct field_collector *collector, const char *at, size_t len)
{
    end_value(collector);
    if (collector->into)
        buf_add(collector->into, at, len);
}

void collector_end_name(struct field_collector *collector)
{
    collector->in_value = collector->into != NULL;
    collector_add_value(collector, "", 1);
}

void collector_add_value(struct field_collector *collector, const char *at, size_t len)
{
    if (collector->in_value)
        buf_add(collector->into, at, len);
}

void collector_end_section(struct field_collector *collector, struct buf *next)
{
    end_value(collector);
    collector->into = next;
}
