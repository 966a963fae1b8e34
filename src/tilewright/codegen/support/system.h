/* What the support code uses of the system. It includes no system header, so that one IR serves Linux and macOS. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Room for a mutex, a condition or a once flag of either system. */
typedef struct {
    int64_t words[16];
} Opaque;

typedef struct {
    int64_t seconds, nanoseconds;
} Timespec;

void *calloc(size_t count, size_t size);
void free(void *memory);
int posix_memalign(void **memory, size_t alignment, size_t size);
int madvise(void *memory, size_t size, int advice);

int clock_gettime(int clock, Timespec *time);
int nanosleep(const Timespec *duration, Timespec *rest);
int sched_yield(void);

void *fopen(const char *path, const char *mode);
size_t fread(void *into, size_t size, size_t count, void *file);
int fclose(void *file);
int snprintf(char *into, size_t size, const char *format, ...);

int pthread_create(void **thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_once(Opaque *once, void (*start)(void));
int pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
int pthread_mutex_init(Opaque *mutex, const void *attributes);
int pthread_mutex_lock(Opaque *mutex);
int pthread_mutex_unlock(Opaque *mutex);
int pthread_cond_init(Opaque *condition, const void *attributes);
int pthread_cond_wait(Opaque *condition, Opaque *mutex);
int pthread_cond_signal(Opaque *condition);

/* The platform: __init__.py defines these for the target. */
extern const int tw_huge_page_advice, tw_monotonic_clock, tw_coarse_clock, tw_thread_clock, tw_once_initialiser;
void tw_pause(void);

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MILLISECOND 1000000L
#define SECOND 1000000000L

static inline int64_t nanoseconds(int clock) {
    Timespec time;
    clock_gettime(clock, &time);
    return time.seconds * SECOND + time.nanoseconds;
}
