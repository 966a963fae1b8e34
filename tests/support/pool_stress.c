/* Runs many loops of changing sizes and teams on the pool, and counts the mistakes. With -DABSENT_WORKERS, the
 * workers are made but never get to run, as on a machine that is busy for ever. */
#ifdef ABSENT_WORKERS
#define pthread_create create_nothing
#endif
#include "context.c"
#include "pool.c"

const int tw_huge_page_advice = 14, tw_monotonic_clock = 1, tw_coarse_clock = 6, tw_thread_clock = 3;
void tw_pause(void) {}
#ifdef ABSENT_WORKERS
int create_nothing(void **thread, const void *attributes, void *(*start)(void *), void *argument) { return 0; }
#endif

enum { MOST = 700 };
static int visits[MOST];
static _Atomic int mistakes;

static void visit(Context *context, void *closure, int64_t begin, int64_t end, int64_t thread) {
    mistakes += thread >= context->threads || begin >= end || end > *(int64_t *)closure;
    if (thread && begin % 97 == 0) sched_yield();
    while (begin < end) visits[begin++]++;
}

int main(void) {
    for (int64_t spins = 0; spins <= 2000; spins += 2000) {
        Context context = {.pool = tw_create_pool(spins)};
        for (int64_t turn = 0; turn < 4000; turn++) {
            int64_t count = 1 + turn * 7919 % MOST;
            context.threads = 1 + turn * turn % 7;
            tw_parallel(&context, visit, &count, count);
            for (int at = 0; at < MOST; visits[at++] = 0) mistakes += visits[at] != (at < count);
        }
    }
    return mistakes != 0;
}
