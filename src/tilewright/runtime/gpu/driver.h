/* What a run needs of a GPU. The functions are CUDA's own, and any other driver imitates them. Zero means success.
 * device.py has the same table. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uint64_t Address;

typedef struct {
    int32_t (*allocate)(Address *address, size_t bytes, void *stream);
    int32_t (*release)(Address address, void *stream);
    int32_t (*upload)(Address to, const void *from, size_t bytes, void *stream);
    int32_t (*download)(void *to, Address from, size_t bytes, void *stream);
    int32_t (*copy)(Address to, Address from, size_t bytes, void *stream);
    int32_t (*fill)(Address address, uint8_t byte, size_t bytes, void *stream);
    int32_t (*wait)(void *stream);
    int32_t (*launch)(void *function, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z, uint32_t block_x,
                      uint32_t block_y, uint32_t block_z, uint32_t shared_bytes, void *stream, void **arguments,
                      void **extra);
} Driver;
