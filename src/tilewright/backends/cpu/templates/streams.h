
/* A stream holds the state of one sequence of runs, one at a time. Close it before its handle. */
typedef struct ${name}_stream ${name}_stream;

/* NULL if there is no memory. */
${name}_stream *${name}_stream_open(${name}_handle *handle);

/* As ${name}_run, which for this model is the first run of a new stream. The entries of `inputs` that are state are not
 * read, and those of `outputs` are left empty. After a failure the state is as it was. */
int ${name}_stream_run(${name}_stream *stream, const ${name}_tensor *inputs, ${name}_tensor *outputs, char *error);

void ${name}_stream_reset(${name}_stream *stream);
void ${name}_stream_close(${name}_stream *stream);
