/* The thread pool.
 *
 * A loop is dealt out in equal ranges, so that a thread meets the same data from one kernel to the next. Each thread
 * takes its range in chunks, then helps with the others'. The loop ends when its iterations are done, whoever did
 * them: a worker that the system is not running is not waited for, unless it holds a chunk. A worker that is often
 * stopped while it holds one does more harm than good, and rests. A caller that finds the pool busy works alone.
 */
#include "abi.h"

#define APART _Alignas(128) /* For fields that different threads write. */
#define CHUNKS_PER_RANGE 32
#define SPINS_PER_YIELD 256
#define SPINS_BEFORE_SUSPICION 2048 /* A caller that waits longer may be waiting for a thread that is stopped. */
#define REST_PER_DELAY 16           /* So a worker delays its callers for at most this fraction of the time. */
#define REST_FORGIVEN (64 * MILLISECOND) /* Even a quiet machine stops a thread now and then. */
#define LONGEST_REST (500 * MILLISECOND)

typedef void Task(Context *context, void *closure, int64_t begin, int64_t end, int64_t thread);

/* What is left of one thread's range. It changes as a whole, so a successful claim is on the loop that is under way,
 * however long ago the claimant first looked. */
typedef union {
    struct {
        uint16_t next_chunk, chunks;
        uint32_t team; /* Only threads below this number may take part; the loop has scratch memory for no others. */
    };
    uint64_t bits;
} Range;

typedef struct {
    atomic_bool asleep;
    Opaque mutex, condition;
} Sleeper;

typedef struct {
    APART _Atomic uint64_t range;
    APART Sleeper sleeper;
    Pool *pool;
} Seat; /* The first is the caller's. */

struct Pool {
    atomic_bool busy;
    int64_t started, spins;
    APART struct { /* Valid for whoever has claimed iterations and not yet reported them. */
        Task *task;
        Context *context;
        void *closure;
        int64_t count, chunk;
    } loop;
    APART _Atomic int64_t unfinished; /* Iterations. */
    _Atomic int64_t waiting_since;    /* When the caller grew suspicious, or zero. */
    Seat seats[MAX_THREADS];
};

static void prepare_seat(Pool *pool, Seat *seat) {
    seat->pool = pool;
    pthread_mutex_init(&seat->sleeper.mutex, NULL);
    pthread_cond_init(&seat->sleeper.condition, NULL);
}

/* Idle threads spin `spins` times before they sleep. Null if there is no memory. */
Pool *tw_create_pool(int64_t spins) {
    Pool *pool = tw_aligned(sizeof(Pool));
    if (!pool) return NULL;
    __builtin_memset(pool, 0, sizeof(Pool));
    pool->started = 1;
    pool->spins = spins;
    prepare_seat(pool, pool->seats);
    return pool;
}

/* Sleeps unless `ready`, and may wake early. Whoever makes `ready` true must then call `wake`. */
static void sleep_unless(bool ready(Seat *), Seat *seat) {
    Sleeper *sleeper = &seat->sleeper;
    pthread_mutex_lock(&sleeper->mutex);
    sleeper->asleep = true;
    if (!ready(seat)) pthread_cond_wait(&sleeper->condition, &sleeper->mutex);
    sleeper->asleep = false;
    pthread_mutex_unlock(&sleeper->mutex);
}

static void wake(Seat *seat) {
    Sleeper *sleeper = &seat->sleeper;
    if (!sleeper->asleep || !atomic_exchange(&sleeper->asleep, false)) return;
    pthread_mutex_lock(&sleeper->mutex);
    pthread_mutex_unlock(&sleeper->mutex);
    pthread_cond_signal(&sleeper->condition);
}

static bool has_work(Seat *seat) {
    Range range = {.bits = seat->range};
    return range.next_chunk < range.chunks;
}

static bool loop_is_finished(Seat *seat) { return !seat->pool->unfinished; }

static int64_t range_start(int64_t count, int64_t owner, int64_t team) { return (count * owner + team - 1) / team; }

/* Runs chunks of one thread's range while there are any. Returns how many iterations that was. */
static int64_t drain(Pool *pool, int64_t owner, int64_t thread) {
    _Atomic uint64_t *shared = &pool->seats[owner].range;
    int64_t done = 0;
    for (Range seen = {.bits = *shared}; seen.next_chunk < seen.chunks && thread < seen.team;) {
        Range rest = seen;
        rest.next_chunk++;
        if (!atomic_compare_exchange_weak(shared, &seen.bits, rest.bits)) continue;
        int64_t begin = range_start(pool->loop.count, owner, seen.team) + seen.next_chunk * pool->loop.chunk;
        int64_t end = MIN(begin + pool->loop.chunk, range_start(pool->loop.count, owner + 1, seen.team));
        pool->loop.task(pool->loop.context, pool->loop.closure, begin, end, thread);
        done += end - begin;
        seen = rest;
    }
    return done;
}

/* Works on the thread's own range, then on each of the others. Returns the iterations that it has yet to report. */
static int64_t work(Pool *pool, int64_t thread) {
    int64_t team = (Range){.bits = pool->seats[thread].range}.team, done = 0;
    for (int64_t visited = 0; visited < team; visited++) done += drain(pool, (thread + visited) % team, thread);
    return done;
}

/* Spins, and then sleeps, until the seat is dealt a range. Returns whether it slept. */
static bool await_work(Seat *seat) {
    bool slept = false;
    for (int64_t spin = 1; !has_work(seat); spin++) {
        if (spin > seat->pool->spins) {
            sleep_unless(has_work, seat);
            slept = true;
        } else if (spin % SPINS_PER_YIELD) {
            tw_pause();
        } else {
            sched_yield(); /* If others want this core, now is the harmless time to lose it. */
        }
    }
    return slept;
}

/* A thread's clocks at one moment. While it does not sleep, they drift apart only when the system stops it. */
typedef struct {
    int64_t wall, running;
} Clocks;

static Clocks read_clocks(void) { return (Clocks){nanoseconds(tw_monotonic_clock), nanoseconds(tw_thread_clock)}; }

/* For a worker that has kept the caller waiting: rests in proportion to how much of that time it was stopped. */
static void make_amends(int64_t waiting_since, const Clocks *before, int64_t *rest_until) {
    Clocks now = read_clocks();
    int64_t stopped = (now.wall - before->wall) - (now.running - before->running);
    int64_t delay = MAX(0, MIN(stopped, now.wall - waiting_since));
    int64_t rest = MIN(MAX(*rest_until - now.wall, -REST_FORGIVEN) + REST_PER_DELAY * delay, LONGEST_REST);
    *rest_until = now.wall + rest;
    if (rest > 0) nanosleep(&(Timespec){0, rest}, NULL);
}

static void *worker(void *argument) {
    Seat *seat = argument;
    Pool *pool = seat->pool;
    Clocks recent = {0, 0};
    for (int64_t rest_until = 0;;) {
        /* The thread's clock is a system call, too dear for every loop. */
        if (await_work(seat) || nanoseconds(tw_monotonic_clock) > recent.wall + MILLISECOND) recent = read_clocks();
        int64_t done = work(pool, seat - pool->seats);
        if (!done) continue;
        int64_t waiting_since = pool->waiting_since;
        if (atomic_fetch_sub(&pool->unfinished, done) == done) wake(pool->seats);
        if (waiting_since) make_amends(waiting_since, &recent, &rest_until);
    }
}

/* Starts workers until there are `wanted` threads, the caller included. Returns how many can be had. */
static int64_t recruit(Pool *pool, int64_t wanted) {
    for (void *handle; pool->started < wanted; pool->started++) {
        Seat *seat = &pool->seats[pool->started];
        prepare_seat(pool, seat);
        if (pthread_create(&handle, NULL, worker, seat)) break;
    }
    return MIN(pool->started, wanted);
}

static void deal(Pool *pool, int64_t team) {
    int64_t count = pool->loop.count, chunk = pool->loop.chunk;
    for (int64_t owner = 0; owner < team; owner++) {
        int64_t length = range_start(count, owner + 1, team) - range_start(count, owner, team);
        Range range = {.chunks = (length + chunk - 1) / chunk, .team = team};
        atomic_store_explicit(&pool->seats[owner].range, range.bits, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst); /* Either a worker sees its range, or this sees that it sleeps. */
    for (int64_t owner = 1; owner < team; owner++) wake(&pool->seats[owner]);
}

/* The caller never yields: on a busy machine that would cost it a whole time slice, for a wait of microseconds. */
static void await_finish(Pool *pool) {
    int64_t spin = 0;
    for (; !loop_is_finished(pool->seats); spin++) {
        if (spin == SPINS_BEFORE_SUSPICION) pool->waiting_since = nanoseconds(tw_monotonic_clock);
        if (spin < SPINS_BEFORE_SUSPICION + pool->spins) tw_pause();
        else sleep_unless(loop_is_finished, pool->seats);
    }
    if (spin > SPINS_BEFORE_SUSPICION) pool->waiting_since = 0;
}

/* Calls task(context, closure, begin, end, thread) until the iterations from 0 to `count` are done. */
void tw_parallel(Context *context, Task *task, void *closure, int64_t count) {
    Pool *pool = context->pool;
    int64_t wanted = MIN(context->threads, count);
    if (wanted < 2 || !pool || atomic_exchange_explicit(&pool->busy, true, memory_order_acquire)) {
        task(context, closure, 0, count, 0);
        return;
    }
    int64_t team = recruit(pool, wanted);
    pool->loop = (__typeof__(pool->loop)){task, context, closure, count, MAX(count / (team * CHUNKS_PER_RANGE), 1)};
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    deal(pool, team);
    pool->unfinished -= work(pool, 0);
    await_finish(pool);
    atomic_store_explicit(&pool->busy, false, memory_order_release);
}
