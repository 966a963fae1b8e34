/* What a run needs besides threads: memory, and a note of where it has got to.
 *
 * Each context keeps the blocks that it has allocated and hands them out again, so a steady run never calls
 * malloc. When none fits, a free one that is too small makes way: memory stays flat.
 */
#include "abi.h"

#define HUGE_PAGE (2UL << 20)
#define ABSURD_BYTES (1UL << 48)
#define POLL_INTERVAL (200 * MILLISECOND)

struct Block { /* Its data follows. */
    _Alignas(64) Block *next;
    uint64_t capacity;
    bool in_use;
};

static Block *block_of(void *data) { return (Block *)data - 1; }

/* Null if there is no such memory. Large blocks ask for huge pages. */
void *tw_aligned(uint64_t bytes) {
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : 128, MAX(bytes, 1))) return NULL;
    if (bytes >= HUGE_PAGE) madvise(memory, bytes, tw_huge_page_advice);
    return memory;
}

void tw_free(void *memory) { free(memory); }

static void drop_block(Block **link) {
    Block *block = *link;
    *link = block->next;
    free(block);
}

void *tw_allocate(Context *context, uint64_t bytes) {
    if (bytes > ABSURD_BYTES) return NULL;
    Block *tightest = NULL, **largest_too_small = NULL;
    for (Block **link = &context->blocks, *block; (block = *link); link = &block->next) {
        if (block->in_use) continue;
        if (block->capacity < bytes) {
            if (!largest_too_small || block->capacity > (*largest_too_small)->capacity) largest_too_small = link;
        } else if (block->capacity < (tightest ? tightest->capacity : 4 * bytes + 65536)) {
            tightest = block;
        }
    }
    if (!tightest) {
        if (largest_too_small) drop_block(largest_too_small);
        if (!(tightest = tw_aligned(sizeof(Block) + bytes))) return NULL;
        tightest->next = context->blocks;
        tightest->capacity = bytes;
        context->blocks = tightest;
    }
    tightest->in_use = true;
    return tightest + 1;
}

int32_t tw_release(Context *context, void *data) {
    (void)context;
    block_of(data)->in_use = false;
    return 0;
}

int32_t tw_acquire(Context *context, void **slot, uint64_t bytes) {
    return (*slot = tw_allocate(context, bytes)) ? 0 : OUT_OF_MEMORY;
}

/* Memory that the caller of the program will own, and must pass to tw_free. The slot holds null, or an earlier output
 * that the caller is done with, which begins with its size. */
int32_t tw_acquire_output(Context *context, void **slot, uint64_t bytes) {
    (void)context;
    uint64_t *spare = *slot;
    if (spare && *spare >= bytes && *spare / 2 <= bytes) return 0;
    free(spare);
    return (*slot = tw_aligned(bytes)) ? 0 : OUT_OF_MEMORY;
}

/* Frees every block, in use or not: after a failed run, or when the context is dropped. */
void tw_clear(Context *context) {
    while (context->blocks) drop_block(&context->blocks);
}

int32_t tw_copy(Context *context, void *to, const void *from, uint64_t bytes) {
    (void)context;
    __builtin_memmove(to, from, bytes);
    return 0;
}

/* Adds bytes after the first `used` of the block in `slot`, first moving to one of `room` bytes if need be. */
int32_t tw_append(Context *context, char **slot, uint64_t used, const void *from, uint64_t added, uint64_t room) {
    if (used + added > block_of(*slot)->capacity) {
        char *larger = tw_allocate(context, room);
        if (!larger) return OUT_OF_MEMORY;
        tw_copy(context, larger, *slot, used);
        tw_release(context, *slot);
        *slot = larger;
    }
    return tw_copy(context, *slot + used, from, added);
}

/* Appends `added` positions to each of a cache's `rows`, which then have `length` of `item` bytes. Each row of the
 * `past` has `used` positions and room for `room`. If that is not `wanted`, the cache moves to a new output, in `moved`.
 * Every `group` of rows has a start of its own, if `group` is not zero; zeros fill whatever that leaves open. */
int32_t tw_extend(Context *context, char **moved, char **cache, char *past, const char *new, const int32_t *starts,
                  int64_t group, int64_t rows, int64_t item, int64_t used, int64_t room, int64_t added, int64_t length,
                  int64_t wanted) {
    free(*moved);
    *moved = NULL;
    if (wanted != room && tw_acquire_output(context, (void **)moved, rows * wanted * item)) return OUT_OF_MEMORY;
    *cache = *moved ? *moved : past;
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = group ? starts[row / group] : used;
        if (added > length) break; /* This and the next are refused by a later step. */
        if (start < 0 || start + added > length) start = length - added;
        int64_t kept = MIN(start, used), end = start + added;
        char *to = *cache + row * wanted * item;
        if (*moved) tw_copy(context, to, past + row * room * item, kept * item);
        __builtin_memset(to + kept * item, 0, (start - kept) * item);
        tw_copy(context, to + start * item, new + row * added * item, added * item);
        __builtin_memset(to + end * item, 0, (length - end) * item);
    }
    return 0;
}

/* Calls the context's poll function, if it has one, now and then. A short run never calls it. */
static int32_t poll_if_due(Context *context) {
    if (!context->poll) return 0;
    int64_t now = nanoseconds(tw_coarse_clock), due = context->poll_at;
    if (now < due) return 0;
    context->poll_at = now + POLL_INTERVAL;
    return due ? context->poll() : 0;
}

/* Notes that step `next` begins, and when profiling charges the last one for its time. Nonzero stops the run. */
int32_t tw_step(Context *context, int64_t next) {
    if (context->profile) {
        int64_t now = nanoseconds(tw_monotonic_clock);
        context->profile[context->step] += now - context->clock;
        context->clock = now;
    }
    context->step = next;
    int32_t request = poll_if_due(context), error = atomic_load_explicit(&context->error, memory_order_relaxed);
    return error ? error : request;
}

/* When profiling, keeps the largest `size` that is seen in one entry of the profile. */
int32_t tw_note(Context *context, int64_t entry, int64_t size) {
    if (context->profile && size > context->profile[entry]) context->profile[entry] = size;
    return 0;
}
