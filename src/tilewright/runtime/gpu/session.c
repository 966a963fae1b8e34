/* Answers the requests that a program's host code makes during one run: for memory, copies and launches.
 *
 * A kernel that checks indices has a flag on the GPU. The flags are read together, when the host must wait anyway.
 * session.py has the same structures, and says what their fields are.
 */
#include <stdbool.h>

#include "driver.h"

void *malloc(size_t size);
void free(void *memory);

enum { FLAGS = 1024, STOP = -2, OUT_OF_MEMORY = -1 };
enum { ACQUIRE, RELEASE, DOWNLOAD, UPLOAD, APPEND, FIRST_KERNEL }; /* As REQUESTS in runtime/program.py. */

typedef struct {
    void *function;
    uint32_t block[3], shared_bytes, arguments, may_fail;
} Kernel;

typedef struct Block {
    struct Block *next;
    Address address;
    uint64_t bytes;
    bool is_spare;
} Block;

typedef struct Session {
    int32_t (*answer)(struct Session *session, int64_t step, int64_t *request);
    const Driver *driver;
    const Kernel *kernels;
    void *stream, *memory_stream;
    int32_t times_launches, keeps_memory, has_waited;
    int32_t failed_function, failure;
    int32_t error;
    int64_t error_step;
    Block *blocks;
    Address flags;
    int64_t flag_count, flag_steps[FLAGS];
} Session;

#define TRY(expression)                          \
    do {                                         \
        int32_t stopped = (expression);          \
        if (stopped) return stopped;             \
    } while (0)
#define CALL(name, ...) TRY(noted(session, offsetof(Driver, name) / sizeof(void *), session->driver->name(__VA_ARGS__)))

static int32_t noted(Session *session, int32_t function, int32_t failure) {
    if (!failure) return 0;
    if (!session->failure) session->failed_function = function, session->failure = failure;
    return STOP;
}

static Block **link_to(Session *session, Address address) {
    Block **link = &session->blocks;
    while ((*link)->address != address) link = &(*link)->next;
    return link;
}

static int32_t acquire(Session *session, Address *slot, uint64_t bytes) {
    Block *block = session->blocks;
    while (block && !(block->is_spare && block->bytes >= bytes && block->bytes / 2 <= bytes)) block = block->next;
    if (!block) {
        Address address;
        CALL(allocate, &address, bytes ? bytes : 1, session->memory_stream);
        if (!(block = malloc(sizeof *block))) return OUT_OF_MEMORY;
        *block = (Block){session->blocks, address, bytes, false};
        session->blocks = block;
    }
    block->is_spare = false;
    *slot = block->address;
    return 0;
}

/* Makes a block the caller's to free. */
void tw_hand_over(Session *session, Address address) {
    Block **link = link_to(session, address), *block = *link;
    *link = block->next;
    free(block);
}

static int32_t release(Session *session, Address address) {
    if (session->keeps_memory) {
        (*link_to(session, address))->is_spare = true;
        return 0;
    }
    tw_hand_over(session, address);
    CALL(release, address, session->memory_stream);
    return 0;
}

/* Frees what is still held, as after a run that failed. */
void tw_close(Session *session) {
    session->keeps_memory = false;
    while (session->blocks) release(session, session->blocks->address);
}

/* Waits for the kernels that have flags, and gives the first one's error. */
int32_t tw_read_flags(Session *session) {
    int32_t flags[FLAGS];
    if (!session->flag_count) return 0;
    CALL(download, flags, session->flags, session->flag_count * sizeof *flags, session->stream);
    CALL(wait, session->stream);
    for (int64_t at = 0; at < session->flag_count; at++) {
        if (!flags[at]) continue;
        session->error_step = session->flag_steps[at];
        return session->error = flags[at];
    }
    return 0;
}

static int32_t settle_flags(Session *session) {
    session->has_waited = true;
    TRY(tw_read_flags(session));
    session->flag_count = 0;
    return 0;
}

static int32_t next_flag(Session *session, int64_t step, Address *flag) {
    if (session->flag_count == FLAGS) TRY(settle_flags(session));
    if (!session->flags) TRY(acquire(session, &session->flags, FLAGS * sizeof(int32_t)));
    if (!session->flag_count) CALL(fill, session->flags, 0, FLAGS * sizeof(int32_t), session->stream);
    *flag = session->flags + session->flag_count * sizeof(int32_t);
    session->flag_steps[session->flag_count++] = step;
    return 0;
}

/* Each argument is in a word of its own; a narrower one is at the start of it. */
static int32_t launch(Session *session, int64_t step, const Kernel *kernel, const int64_t *grid, int64_t *words) {
    void *arguments[kernel->arguments + 1];
    Address flag = 0;
    for (uint32_t at = 0; at < kernel->arguments; at++) arguments[at] = &words[at];
    arguments[kernel->arguments] = &flag;
    if (kernel->may_fail) TRY(next_flag(session, step, &flag));
    const uint32_t *block = kernel->block;
    CALL(launch, kernel->function, grid[0], grid[1], grid[2], block[0], block[1], block[2], kernel->shared_bytes,
         session->stream, arguments, NULL);
    if (session->times_launches) CALL(wait, session->stream);
    return kernel->may_fail && step < 0 ? settle_flags(session) : 0;
}

/* Adds bytes after the first `used` of the block in `slot`, first moving to one of `room` bytes if need be. */
static int32_t append(Session *session, Address *slot, uint64_t used, Address from, uint64_t added, uint64_t room) {
    Address old = *slot;
    if (used + added > (*link_to(session, old))->bytes) {
        TRY(acquire(session, slot, room));
        if (used) CALL(copy, *slot, old, used, session->stream);
        TRY(release(session, old));
    }
    if (added) CALL(copy, *slot + used, from, added, session->stream);
    return 0;
}

/* A `step` below zero is unknown, so a failure cannot be left to be found later. */
int32_t tw_answer(Session *session, int64_t step, int64_t *request) {
    int64_t *given = request + 1;
    switch (*request) {
    case ACQUIRE:
        return acquire(session, (Address *)given[0], given[1]);
    case RELEASE:
        return release(session, given[0]);
    case DOWNLOAD:
        TRY(settle_flags(session));
        if (given[2]) CALL(download, (void *)given[0], given[1], given[2], session->stream);
        CALL(wait, session->stream);
        return 0;
    case UPLOAD:
        session->has_waited = true;
        if (given[2]) CALL(upload, given[0], (void *)given[1], given[2], session->stream);
        return 0;
    case APPEND:
        return append(session, (Address *)given[0], given[1], given[2], given[3], given[4]);
    default:
        return launch(session, step, &session->kernels[*request - FIRST_KERNEL], given, given + 3);
    }
}
