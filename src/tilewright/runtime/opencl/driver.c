/* The functions of driver.h, over OpenCL's. device.py has the same structures, and lets one thread in at a time.
 *
 * OpenCL has buffers in place of addresses, so an address here is a buffer's number above an offset into it.
 */
#include "../gpu/driver.h"

enum { OFFSET_BITS = 40, BUFFERS = 1 << 16, EVENTS = 256, ARRAY = 0xFF };
enum { READ_WRITE = 1, BLOCKING = 1, OUT_OF_RESOURCES = -5 };

typedef struct {
    void *(*clCreateBuffer)(void *context, uint64_t flags, size_t bytes, void *host, int32_t *failure);
    int32_t (*clReleaseMemObject)(void *buffer);
    int32_t (*clEnqueueWriteBuffer)(void *queue, void *buffer, uint32_t blocking, size_t offset, size_t bytes,
                                    const void *from, uint32_t, void *, void *);
    int32_t (*clEnqueueReadBuffer)(void *queue, void *buffer, uint32_t blocking, size_t offset, size_t bytes, void *to,
                                   uint32_t, void *, void *);
    int32_t (*clEnqueueCopyBuffer)(void *queue, void *from, void *to, size_t from_offset, size_t to_offset,
                                   size_t bytes, uint32_t, void *, void *);
    int32_t (*clEnqueueFillBuffer)(void *queue, void *buffer, const void *pattern, size_t pattern_bytes, size_t offset,
                                   size_t bytes, uint32_t, void *, void *);
    int32_t (*clFinish)(void *queue);
    int32_t (*clSetKernelArg)(void *kernel, uint32_t number, size_t bytes, const void *value);
    int32_t (*clEnqueueNDRangeKernel)(void *queue, void *kernel, uint32_t rank, const size_t *start, const size_t *all,
                                      const size_t *group, uint32_t, void *, void **event);
    void *context, *queue;
    int64_t keeps_events, event_count, last_buffer;
    void *events[EVENTS], *buffers[BUFFERS];
} Queue;

typedef struct {
    void *kernel;
    const uint8_t *widths; /* The bytes of each argument, or ARRAY; then zero. */
} Function;

#define OFFSET(address) ((address) & ((1UL << OFFSET_BITS) - 1))
#define BUFFER(address) q->buffers[(address) >> OFFSET_BITS]

int32_t tw_allocate(Address *address, size_t bytes, Queue *q) {
    for (int tried = 0; tried < BUFFERS; tried++) {
        q->last_buffer = q->last_buffer % (BUFFERS - 1) + 1;
        if (q->buffers[q->last_buffer]) continue;
        int32_t failure;
        q->buffers[q->last_buffer] = q->clCreateBuffer(q->context, READ_WRITE, bytes, NULL, &failure);
        *address = (Address)q->last_buffer << OFFSET_BITS;
        return failure;
    }
    return OUT_OF_RESOURCES;
}

/* The driver keeps a buffer until the work that uses it is done. */
int32_t tw_release(Address address, Queue *q) {
    void *buffer = BUFFER(address);
    BUFFER(address) = NULL;
    return q->clReleaseMemObject(buffer);
}

int32_t tw_upload(Address to, const void *from, size_t bytes, Queue *q) {
    return q->clEnqueueWriteBuffer(q->queue, BUFFER(to), BLOCKING, OFFSET(to), bytes, from, 0, NULL, NULL);
}

int32_t tw_download(void *to, Address from, size_t bytes, Queue *q) {
    return q->clEnqueueReadBuffer(q->queue, BUFFER(from), BLOCKING, OFFSET(from), bytes, to, 0, NULL, NULL);
}

int32_t tw_copy(Address to, Address from, size_t bytes, Queue *q) {
    return q->clEnqueueCopyBuffer(q->queue, BUFFER(from), BUFFER(to), OFFSET(from), OFFSET(to), bytes, 0, NULL, NULL);
}

int32_t tw_fill(Address address, uint8_t byte, size_t bytes, Queue *q) {
    return q->clEnqueueFillBuffer(q->queue, BUFFER(address), &byte, 1, OFFSET(address), bytes, 0, NULL, NULL);
}

int32_t tw_wait(Queue *q) { return q->clFinish(q->queue); }

int32_t tw_launch(const Function *function, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z, uint32_t block_x,
                  uint32_t block_y, uint32_t block_z, uint32_t shared_bytes, Queue *q, void **arguments, void **extra) {
    (void)shared_bytes, (void)extra;
    int32_t failure = 0;
    for (uint32_t at = 0, number = 0; function->widths[at] && !failure; at++) {
        if (function->widths[at] != ARRAY) {
            failure = q->clSetKernelArg(function->kernel, number++, function->widths[at], arguments[at]);
            continue;
        }
        Address address = *(Address *)arguments[at], offset = OFFSET(address);
        failure = q->clSetKernelArg(function->kernel, number++, sizeof(void *), &BUFFER(address));
        if (!failure) failure = q->clSetKernelArg(function->kernel, number++, sizeof offset, &offset);
    }
    if (failure) return failure;
    size_t group[] = {block_x, block_y, block_z}, all[] = {grid_x * group[0], grid_y * group[1], grid_z * group[2]};
    void **event = q->keeps_events && q->event_count < EVENTS ? &q->events[q->event_count] : NULL;
    failure = q->clEnqueueNDRangeKernel(q->queue, function->kernel, 3, NULL, all, group, 0, NULL, event);
    q->event_count += event && !failure;
    return failure;
}
