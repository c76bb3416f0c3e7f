#include "keeper/samples.h"

void sample_put(json_t *into, const struct sample *sample)
{
    json_put_int(into, "time", sample->time);
    json_put_int(into, "cpuMs", sample->cpu_ms);
    if (sample->memory_bytes > 0)
        json_put_int(into, "memoryBytes", sample->memory_bytes);
    json_put_int(into, "ingressBytes", sample->ingress_bytes);
    json_put_int(into, "egressBytes", sample->egress_bytes);
}

struct sample sample_decode(const json_t *object)
{
    return (struct sample){
        .time = json_int_at(object, "time"),
        .memory_bytes = json_int_at(object, "memoryBytes"),
        .cpu_ms = json_int_at(object, "cpuMs"),
        .ingress_bytes = json_int_at(object, "ingressBytes"),
        .egress_bytes = json_int_at(object, "egressBytes"),
    };
}

void samples_add(struct samples *samples, struct sample sample)
{
    samples->ring[samples->added++ % SAMPLES_KEPT] = sample;
}

json_t *samples_after(const struct samples *samples, int64_t since)
{
    json_t *list = json_array();
    for (size_t i = samples->added - MIN(samples->added, SAMPLES_KEPT); i < samples->added; i++) {
        const struct sample *sample = &samples->ring[i % SAMPLES_KEPT];
        if (sample->time <= since)
            continue;
        json_t *encoded = json_object();
        sample_put(encoded, sample);
        json_array_append_new(list, encoded);
    }
    return list;
}
