/* The functions of an exported model. The header that is exported with it says what each does.
 *
 * library.py describes the model in `tw_model`, and puts the model's name in place of "tw_export".
 */
#include "abi.h"

enum { ERROR_SIZE = 512 };

/* In a port or a tensor, the shape has room for the greatest rank of the model. */
typedef struct {
    const char *name, *dtype;
    int64_t item_size, rank, shape[];
} Port;

typedef struct {
    void *data;
    int64_t shape[];
} Tensor;

typedef struct {
    int32_t number; /* Zero in the last one. */
    const char *text;
} Message;

typedef struct {
    const char *before, *after; /* The cause of an error. */
} Blame;

/* As State in runtime/program.py. A negative size in `start` is ~(greatest_rank * input + dimension). */
typedef struct {
    int64_t input, output, start[];
} State;

extern const struct {
    const Port *inputs, *outputs;
    const char *const *demands; /* What each input must be. */
    const Message *messages;
    const Blame *const *blames; /* By step, then by culprit. */
    const State *states;
    int64_t input_count, output_count, state_count, size_count, greatest_rank;
    uint64_t weight_bytes, weight_checksum;
    int64_t default_threads, spins;
} tw_model;

typedef struct {
    void *weights;
    int64_t threads;
    _Atomic(Context *) spare; /* One that no run is using. */
    _Atomic int64_t runs;
} Handle;

typedef struct {
    Handle *handle;
    Tensor *held; /* For each state. Its data is null until it has begun. */
} Stream;

#define NO_MEMORY "there is not enough memory"
#define NTH(array, n) ((__typeof__(array))((char *)(array) + (n) * (sizeof *(array) + 8 * tw_model.greatest_rank)))
#define COMPLAIN(error, ...) snprintf(error, error ? ERROR_SIZE : 0, __VA_ARGS__)

static Pool *pool;
static Opaque pool_once;

/* Also runs in the child of a fork, which has none of the workers. */
static void start_pool(void) { pool = tw_create_pool(tw_model.spins); }

static void start_first_pool(void) {
    start_pool();
    pthread_atfork(NULL, NULL, start_pool);
}

static void start_pool_once(void) {
    int64_t untouched = 0;
    atomic_compare_exchange_strong((_Atomic int64_t *)pool_once.words, &untouched, tw_once_initialiser);
    pthread_once(&pool_once, start_first_pool);
}

/* The same as weights_checksum in library.py. */
static uint64_t checksum(const uint64_t *words, uint64_t count) {
    uint64_t sum = 0;
    for (uint64_t at = 0; at < count; at++) sum += (words[at] ^ words[at] >> 32) * (2 * at + 1);
    return sum;
}

static void drop_context(Context *context) {
    if (context) tw_clear(context);
    free(context);
}

void tw_export_close(Handle *handle) {
    if (!handle) return;
    drop_context(handle->spare);
    free(handle->weights);
    free(handle);
}

Handle *tw_export_open(const char *path, int threads, char *error) {
    void *file = fopen(path, "rb");
    if (!file) {
        COMPLAIN(error, "cannot open the weights '%s'", path);
        return NULL;
    }
    uint64_t bytes = tw_model.weight_bytes, room = bytes + 1; /* To notice a file that is too long. */
    Handle *handle = calloc(1, sizeof(Handle));
    bool allocated = handle && (handle->weights = tw_aligned(room));
    bool intact = allocated && fread(handle->weights, 1, room, file) == bytes &&
                  checksum(handle->weights, bytes / 8) == tw_model.weight_checksum;
    fclose(file);
    if (!intact) {
        if (allocated) COMPLAIN(error, "the weights '%s' are damaged, or were not exported with this code", path);
        else COMPLAIN(error, NO_MEMORY);
        tw_export_close(handle);
        return NULL;
    }
    start_pool_once();
    handle->threads = threads > 0 ? MIN(threads, MAX_THREADS) : tw_model.default_threads;
    return handle;
}

void tw_export_free_outputs(Tensor *outputs) {
    for (int64_t at = 0; at < tw_model.output_count; at++) {
        free(NTH(outputs, at)->data);
        NTH(outputs, at)->data = NULL;
    }
}

/* Copies the inputs into the arrays that tw_main takes. Returns the first that does not fit its port, or -1. */
static int64_t take_inputs(const Tensor *inputs, void **pointers, int64_t *sizes) {
    for (int64_t at = 0; at < tw_model.input_count; at++) {
        const Port *port = NTH(tw_model.inputs, at);
        pointers[1 + at] = NTH(inputs, at)->data;
        for (int64_t dim = 0; dim < port->rank; dim++) {
            int64_t given = *sizes++ = NTH(inputs, at)->shape[dim];
            if (port->shape[dim] < 0 ? given < 0 : given != port->shape[dim]) return at;
        }
    }
    return -1;
}

static void give_outputs(Tensor *outputs, void **pointers, const int64_t *sizes) {
    for (int64_t at = 0; at < tw_model.input_count; at++) sizes += NTH(tw_model.inputs, at)->rank;
    for (int64_t at = 0; at < tw_model.output_count; at++) {
        NTH(outputs, at)->data = pointers[1 + tw_model.input_count + at];
        for (int64_t dim = 0; dim < NTH(tw_model.outputs, at)->rank; dim++) NTH(outputs, at)->shape[dim] = *sizes++;
    }
}

/* The same as Program.explain in runtime/program.py. */
static void explain(const Context *context, int32_t status, char *error) {
    const Message *message = tw_model.messages;
    while (message->number && message->number != status) message++;
    char cause[ERROR_SIZE + 32], *end = cause; /* A number may begin at the last place that counts. */
    const int64_t *value = context->quoted;
    for (const char *text = message->text; *text && end < cause + ERROR_SIZE; text++) {
        if (*text == VALUE_MARK) end += snprintf(end, 32, "%lld", (long long)*value++);
        else *end++ = *text;
    }
    *end = 0;
    const Blame *blame = &tw_model.blames[context->step][context->culprit];
    COMPLAIN(error, "%s%s%s", blame->before, cause, blame->after);
}

static int run(Handle *handle, const Tensor *inputs, Tensor *outputs, char *error) {
    void *pointers[1 + tw_model.input_count + tw_model.output_count];
    int64_t sizes[1 + tw_model.size_count];
    __builtin_memset(pointers, 0, sizeof pointers);
    __builtin_memset(sizes, 0, sizeof sizes);
    give_outputs(outputs, pointers, sizes); /* Empty ones, in case of an early return. */
    int64_t misfit = take_inputs(inputs, pointers, sizes);
    if (misfit >= 0) {
        COMPLAIN(error, "%s", tw_model.demands[misfit]);
        return 1;
    }
    Context *context = atomic_exchange(&handle->spare, NULL);
    if (!context && !(context = calloc(1, sizeof(Context)))) {
        COMPLAIN(error, NO_MEMORY);
        return 1;
    }
    pointers[0] = handle->weights;
    context->threads = handle->threads;
    context->pool = pool;
    context->run_number = handle->runs++;
    int32_t status = tw_main(context, pointers, sizes);
    give_outputs(outputs, pointers, sizes);
    if (status) {
        explain(context, status, error);
        tw_export_free_outputs(outputs);
    }
    drop_context(status ? context : atomic_exchange(&handle->spare, context));
    return status != 0;
}

static uint64_t tensor_bytes(void) { return sizeof(Tensor) + 8 * tw_model.greatest_rank; }

Stream *tw_export_stream_open(Handle *handle) {
    Stream *stream = calloc(1, sizeof(Stream) + tw_model.state_count * tensor_bytes());
    if (stream) *stream = (Stream){handle, (Tensor *)(stream + 1)};
    return stream;
}

void tw_export_stream_reset(Stream *stream) {
    for (int64_t at = 0; at < tw_model.state_count; at++) {
        free(NTH(stream->held, at)->data);
        NTH(stream->held, at)->data = NULL;
    }
}

void tw_export_stream_close(Stream *stream) {
    if (stream) tw_export_stream_reset(stream);
    free(stream);
}

/* Makes a state's first value: empty if it grows, and otherwise zeros. */
static bool begin(const State *state, const Tensor *inputs, Tensor *first) {
    const Port *port = NTH(tw_model.inputs, state->input);
    uint64_t bytes = port->item_size, rank = tw_model.greatest_rank;
    for (int64_t dim = 0; dim < port->rank; dim++) {
        int64_t size = state->start[dim];
        first->shape[dim] = size < 0 ? NTH(inputs, ~size / rank)->shape[~size % rank] : size;
        if (__builtin_mul_overflow(bytes, MAX(first->shape[dim], 0), &bytes)) return false;
    }
    return (first->data = calloc(MAX(bytes, 1), 1));
}

int tw_export_stream_run(Stream *stream, const Tensor *inputs, Tensor *outputs, char *error) {
    uint64_t bytes = tensor_bytes();
    int64_t room[1 + tw_model.input_count * bytes / 8];
    Tensor *given = __builtin_memcpy(room, inputs, tw_model.input_count * bytes);
    int status = 0;
    for (int64_t at = 0; at < tw_model.state_count; at++) {
        const State *state = NTH(tw_model.states, at);
        Tensor *own = __builtin_memcpy(NTH(given, state->input), NTH(stream->held, at), bytes);
        if (!own->data && !begin(state, inputs, own)) status = 1;
    }
    __builtin_memset(outputs, 0, tw_model.output_count * bytes);
    if (status) COMPLAIN(error, NO_MEMORY);
    else status = run(stream->handle, given, outputs, error);
    for (int64_t at = 0; at < tw_model.state_count; at++) {
        const State *state = NTH(tw_model.states, at);
        Tensor *held = NTH(stream->held, at), *old = NTH(given, state->input), *new = NTH(outputs, state->output);
        if (status ? !held->data : !!new->data) free(old->data);
        if (status) continue;
        if (!new->data) new->data = old->data; /* It has grown where it was. */
        __builtin_memcpy(held, new, bytes);
        __builtin_memset(new, 0, bytes);
    }
    return status;
}

int tw_export_run(Handle *handle, const Tensor *inputs, Tensor *outputs, char *error) {
    int64_t held[1 + tw_model.state_count * tensor_bytes() / 8];
    Stream stream = {handle, __builtin_memset(held, 0, sizeof held)};
    int status = tw_export_stream_run(&stream, inputs, outputs, error);
    tw_export_stream_reset(&stream);
    return status;
}
