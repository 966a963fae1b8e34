/* The contract between generated code and the runtime. runtime/abi.py has the same, and says what each field is. */
#pragma once
#include "system.h"

enum { OUT_OF_MEMORY = -1, MAX_THREADS = 256, MAX_QUOTED = 15, VALUE_MARK = 0x1F };

typedef struct Pool Pool;
typedef struct Block Block;

typedef struct {
    _Atomic int32_t error;
    int64_t threads;
    Pool *pool;
    Block *blocks;
    int64_t step;
    int64_t *profile;
    int64_t clock;
    int32_t (*poll)(void);
    int64_t poll_at;
    void *gpu;
    int64_t run_number;
    int64_t culprit;
    int64_t quoted[MAX_QUOTED];
} Context;

int32_t tw_main(Context *context, void **pointers, int64_t *sizes);

Pool *tw_create_pool(int64_t spins);
void *tw_aligned(uint64_t bytes);
void tw_clear(Context *context);
