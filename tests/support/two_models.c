/* Uses two exported models, one as an object and one as a shared library. See tests/export/test_export.py. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "first.h"
#include "second.h"

enum { BATCH = 4, CALLERS = 8 };
static float images[BATCH * 3 * 16 * 16];
static first_tensor input = {images, {BATCH, 3, 16, 16}}, expected;
static first_handle *first;

static void *classify(void *unused) {
    for (int turn = 0; turn < 30; turn++) {
        first_tensor scores;
        assert(!first_run(first, &input, &scores, NULL));
        assert(scores.shape[0] == BATCH && !memcmp(scores.data, expected.data, BATCH * 10 * sizeof(float)));
        first_free_outputs(&scores);
    }
    return unused;
}

int main(void) {
    for (size_t i = 0; i < sizeof images / sizeof *images; i++) images[i] = (float)(i % 13) - 6;
    assert((first = first_open("first.weights", 3, NULL)));
    assert(!first_run(first, &input, &expected, NULL));
    pthread_t callers[CALLERS];
    for (int at = 0; at < CALLERS; at++) pthread_create(&callers[at], NULL, classify, NULL);

    char error[SECOND_ERROR_SIZE];
    int64_t row = 2;
    second_handle *second = second_open("second.weights", 0, error);
    second_tensor inputs[] = {{images, {2, 3}}, {&row, {1}}}, outputs[SECOND_OUTPUTS];
    assert(second_run(second, inputs, outputs, error) && strstr(error, "'pick'") && !outputs[0].data);
    row = 1;
    assert(!second_run(second, inputs, outputs, error) && ((float *)outputs[0].data)[0] == images[3]);
    assert(!strcmp(second_outputs[0].name, "picked") && !second_outputs[SECOND_OUTPUTS].name);
    second_free_outputs(outputs);
    second_close(second);

    int status;
    if (!fork()) _exit(classify(NULL) != NULL);
    assert(wait(&status) > 0 && status == 0);
    for (int at = 0; at < CALLERS; at++) pthread_join(callers[at], NULL);
    first_free_outputs(&expected);
    first_close(first);
    puts("ok");
}
