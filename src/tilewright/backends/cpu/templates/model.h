/* $marker
 *
 * Target: $target
$ports
 */
#ifndef ${NAME}_TILEWRIGHT_H
#define ${NAME}_TILEWRIGHT_H

$includes

#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_INPUTS $input_count
#define ${NAME}_OUTPUTS $output_count
#define ${NAME}_MAX_RANK $rank
#define ${NAME}_ERROR_SIZE $error_size

/* An input or output. `dtype` is NumPy's name for it, and -1 in `shape` is a size that may vary. */
typedef struct {
    const char *name;
    const char *dtype;
    int64_t item_size;
    int64_t rank;
    int64_t shape[${NAME}_MAX_RANK];
} ${name}_port;

/* A dense array in row-major order. Only as many sizes count as its port's rank. */
typedef struct {
    void *data;
    int64_t shape[${NAME}_MAX_RANK];
} ${name}_tensor;

typedef struct ${name}_handle ${name}_handle;

/* Each ends with a port whose name is NULL. */
extern const ${name}_port ${name}_inputs[${NAME}_INPUTS + 1];
extern const ${name}_port ${name}_outputs[${NAME}_OUTPUTS + 1];

/* Whether this processor has the instructions that the other functions use. */
static inline int ${name}_is_supported(void) {
    return $supported;
}

/* Reads and checks the weights. With `threads` zero, it uses the $threads that the model was compiled for.
 * On failure it returns NULL and says why in `error`, which is NULL or has ${NAME}_ERROR_SIZE bytes. */
${name}_handle *${name}_open(const char *weights_path, int threads, char *error);

/* Allocates the outputs, fills in their shapes and returns zero. On failure it allocates nothing, returns
 * nonzero and says why in `error`; the handle stays usable. Any number of threads may call it at once. */
int ${name}_run(${name}_handle *handle, const ${name}_tensor *inputs, ${name}_tensor *outputs, char *error);

/* Frees all the outputs of a run. To keep one, take its `data`, set that to NULL, and later call free(). */
void ${name}_free_outputs(${name}_tensor *outputs);

void ${name}_close(${name}_handle *handle);
$streams
#ifdef __cplusplus
}
#endif

#endif
