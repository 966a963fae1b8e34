/* $marker
 *
 *     $compiler main.c $name.o -lm -pthread -o example
 *     ./example                               runs the model on made-up inputs
 *     ./example $name.weights INPUT.npy ...   one file for each input; writes output_0.npy and so on
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "$name.h"

/* NumPy's code for each element type, and sizes for made-up inputs. */
static const char *const input_codes[] = {$input_codes};
static const char *const output_codes[] = {$output_codes};
static const int64_t example_shapes[][${NAME}_MAX_RANK] = {$example_shapes};

static void fail(const char *subject, const char *cause) {
    fprintf(stderr, "error: %s: %s\n", subject, cause);
    exit(1);
}

static size_t count_of(const ${name}_port *port, const ${name}_tensor *tensor) {
    size_t count = 1;
    for (int64_t dim = 0; dim < port->rank; dim++)
        if (__builtin_mul_overflow(count, tensor->shape[dim], &count)) fail(port->name, "it is too large");
    return count;
}

static size_t allocate(const ${name}_port *port, ${name}_tensor *tensor) {
    size_t count = count_of(port, tensor);
    tensor->data = calloc(count ? count : 1, (size_t)port->item_size);
    if (!tensor->data) fail(port->name, "there is not enough memory");
    return count;
}

/* A ramp for float32, and zeros for other types. */
static void make_up(int at, ${name}_tensor *tensor) {
    memcpy(tensor->shape, example_shapes[at], sizeof tensor->shape);
    size_t count = allocate(&${name}_inputs[at], tensor);
    if (!strcmp(input_codes[at], "<f4"))
        for (size_t i = 0; i < count; i++) ((float *)tensor->data)[i] = (float)(i % 17) / 16;
}

static void read_npy(const char *path, int at, ${name}_tensor *tensor) {
    const ${name}_port *port = &${name}_inputs[at];
    unsigned char start[10];
    char header[1 << 16] = {0};
    FILE *file = fopen(path, "rb");
    if (!file) fail(path, "it cannot be opened");
    if (!fread(start, sizeof start, 1, file) || memcmp(start, "\223NUMPY\1", 7) ||
        !fread(header, start[8] + 256u * start[9], 1, file) || !strchr(header, '('))
        fail(path, "it is not a file from numpy.save");
    if (!strstr(header, input_codes[at]) || !strstr(header, "False"))
        fail(path, "it must have the input's element type, in row-major order");
    int64_t rank = 0;
    for (char *next = strchr(header, '(') + 1; *next >= '0' && *next <= '9'; next += strspn(next, ", "), rank++) {
        int64_t size = strtoll(next, &next, 10);
        if (rank < port->rank) tensor->shape[rank] = size;
    }
    if (rank != port->rank) fail(path, "it has the wrong number of dimensions");
    size_t count = allocate(port, tensor);
    if (fread(tensor->data, (size_t)port->item_size, count, file) != count) fail(path, "it is cut off");
    fclose(file);
}

static void write_npy(int at, const ${name}_tensor *tensor) {
    const ${name}_port *port = &${name}_outputs[at];
    char path[32], header[128 + 24 * ${NAME}_MAX_RANK];
    int length = sprintf(header, "{'descr': '%s', 'fortran_order': False, 'shape': (", output_codes[at]);
    for (int64_t dim = 0; dim < port->rank; dim++) length += sprintf(header + length, "%" PRId64 ", ", tensor->shape[dim]);
    length += sprintf(header + length, ")}%*s\n", 63 - (length + 12) % 64, "");
    sprintf(path, "output_%d.npy", at);
    FILE *file = fopen(path, "wb");
    if (!file) fail(path, "it cannot be written");
    size_t count = count_of(port, tensor);
    fprintf(file, "\223NUMPY\1%c%c%c%s", 0, length % 256, length / 256, header);
    if (fwrite(tensor->data, (size_t)port->item_size, count, file) != count || fclose(file))
        fail(path, "it cannot be written");
}

static void show(int at, const ${name}_tensor *tensor) {
    const ${name}_port *port = &${name}_outputs[at];
    printf("output_%d: %s[", at, port->dtype);
    for (int64_t dim = 0; dim < port->rank; dim++) printf(dim ? ", %" PRId64 : "%" PRId64, tensor->shape[dim]);
    printf("]");
    for (size_t i = 0; i < count_of(port, tensor) && i < 8; i++) {
        if (!strcmp(port->dtype, "float32")) printf(" %g", ((const float *)tensor->data)[i]);
        if (!strcmp(port->dtype, "int64")) printf(" %" PRId64, ((const int64_t *)tensor->data)[i]);
    }
    printf("\n");
}

int main(int argc, char **argv) {
    ${name}_tensor inputs[${NAME}_INPUTS + 1], outputs[${NAME}_OUTPUTS];
    char error[${NAME}_ERROR_SIZE];
    int from_files = argc > 2;
    if (from_files && argc != 2 + ${NAME}_INPUTS) fail(argv[0], "give the weights, then one .npy file for each input");
    if (!${name}_is_supported()) fail(argv[0], "this processor lacks instructions that the model was compiled for");

    ${name}_handle *handle = ${name}_open(argc > 1 ? argv[1] : "$name.weights", 0, error);
    if (!handle) fail(argv[0], error);
    for (int at = 0; at < ${NAME}_INPUTS; at++) {
        if (from_files) read_npy(argv[2 + at], at, &inputs[at]);
        else make_up(at, &inputs[at]);
    }
    if (${name}_run(handle, inputs, outputs, error)) fail(argv[0], error);
    for (int at = 0; at < ${NAME}_OUTPUTS; at++) {
        if (!outputs[at].data) continue; /* It is state, which a stream keeps. */
        show(at, &outputs[at]);
        if (from_files) write_npy(at, &outputs[at]);
    }

    ${name}_free_outputs(outputs);
    for (int at = 0; at < ${NAME}_INPUTS; at++) free(inputs[at].data);
    ${name}_close(handle);
    return 0;
}
