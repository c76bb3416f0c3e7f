#include "unit.h"

#include "base/thread.h"
#include "metrics/counters.h"
#include "metrics/metric.h"

#define THREADS 4
#define ADDITIONS 5000

#define assert_written(metric, expected)                                                           \
    do {                                                                                           \
        auto_buf text = {0};                                                                       \
        metric_write(metric, &text);                                                               \
        assert_string_equal(buf_text(&text), expected);                                            \
    } while (0)

static void series_are_summed_and_in_order(void **state)
{
    auto_metric metric = {"m_total", METRIC_COUNTER, "Help.", {"a", "b"}};
    assert_written(&metric, "");
    metric_add(&metric, LABELS("2", "x"), 1);
    metric_add(&metric, LABELS("3", "x"), 999999999999999);
    metric_declare(&metric, LABELS("1", "x"));
    metric_add(&metric, LABELS("2", "x"), 0.1 + 0.2);
    metric_declare(&metric, LABELS("2", "x"));
    assert_written(&metric, "# HELP m_total Help.\n# TYPE m_total counter\n"
                            "m_total{a=\"1\",b=\"x\"} 0\n"
                            "m_total{a=\"2\",b=\"x\"} 1.3\n"
                            "m_total{a=\"3\",b=\"x\"} 999999999999999\n");
}

static void a_label_cannot_leave_its_quotes(void **state)
{
    auto_metric metric = {"m", METRIC_GAUGE, "Help.", {"a"}};
    metric_add(&metric, LABELS("\"} 1\nn\\"), 2);
    assert_written(&metric, "# HELP m Help.\n# TYPE m gauge\nm{a=\"\\\"} 1\\nn\\\\\"} 2\n");
}

static void a_bucket_holds_its_bound_and_all_below(void **state)
{
    auto_metric metric = {"h", METRIC_HISTOGRAM, "Help.", {0}, {0.5, 2}};
    const double values[] = {0, 0.5, 0.75, 2, 100};
    for (EACH(value, values))
        metric_add(&metric, NO_LABELS, *value);
    assert_written(&metric,
                   "# HELP h Help.\n# TYPE h histogram\n"
                   "h_bucket{le=\"0.5\"} 2\nh_bucket{le=\"2\"} 4\nh_bucket{le=\"+Inf\"} 5\n"
                   "h_sum 103.25\nh_count 5\n");
}

static void *add_many(void *metric)
{
    for (int i = 0; i < ADDITIONS; i++)
        metric_add(metric, LABELS(PATH("%d", i % 100)), 1);
    return NULL;
}

static void threads_lose_no_addition(void **state)
{
    auto_metric metric = {"m", METRIC_GAUGE, "Help.", {"a"}};
    pthread_t threads[THREADS];
    for (EACH(thread, threads))
        assert_ok(thread_start(add_many, &metric, thread));
    for (EACH(thread, threads))
        pthread_join(*thread, NULL);
    auto_buf text = {0};
    metric_write(&metric, &text);
    for (int i = 0; i < 100; i++)
        assert_contains(text.data, PATH("m{a=\"%d\"} %d\n", i, THREADS * ADDITIONS / 100));
}

static void only_refusals_are_denials(void **state)
{
    const struct error errors[] = {
        {401, "forbidden"}, {401, "forbidden"}, {403, "forbidden"}, {404, "not_found"}};
    counters_open();
    for (EACH(error, errors))
        count_denial(error);
    auto_buf text = {0};
    counters_write(&text);
    assert_contains(text.data, "sandlot_denials_total{reason=\"bad_token\"} 2\n");
    assert_contains(text.data, "sandlot_denials_total{reason=\"forbidden\"} 1\n");
    assert_contains(text.data, "sandlot_denials_total{reason=\"no_capacity\"} 0\n");
    assert_null(strstr(text.data, "not_found"));
}

RUN_TESTS(TEST(series_are_summed_and_in_order), TEST(a_label_cannot_leave_its_quotes),
          TEST(a_bucket_holds_its_bound_and_all_below), TEST(threads_lose_no_addition),
          TEST(only_refusals_are_denials))
