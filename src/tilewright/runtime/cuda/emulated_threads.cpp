// Runs the threads of a CUDA launch as fibers, each with a stack of its own.
//
// A warp runs as far as it can before the next one starts, and every other block takes its threads in
// reverse. So a missing barrier shows: some thread reads poison, or data that was overwritten too soon.
// An asynchronous copy poisons its destination at once, and arrives only when it is awaited.

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

namespace {

enum Outcome { FINISHED, BAD_ADDRESS, TRAPPED, DIVERGED, NO_MEMORY };  // emulator.py has the same list.
enum State { AT_SHUFFLE, AT_BARRIER, DONE };

constexpr int WARP = 32, MAX_THREADS = 1024, POISON = 0xFF;
constexpr size_t STACK_BYTES = 1 << 20, VECTOR_BYTES = 16;
constexpr int FAULTS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

struct Copy {
  void* to;
  char bytes[VECTOR_BYTES];
  int group;
};

struct Fiber {
  jmp_buf resume;
  void* stack;
  bool started;
  State state;
  int line;
  unsigned exchanges;
  unsigned long long offers[2][4];  // By turns, since a neighbour may still need the last one.
  std::vector<Copy> copies;
  int committed;  // Groups of copies.
};

Fiber fibers[MAX_THREADS];
int current;
jmp_buf scheduler;
sigjmp_buf escape;
struct sigaction displaced[NSIG];
thread_local bool launching __attribute__((tls_model("initial-exec")));
void (*kernel)(void**);
void** arguments;

void pause_at(State state, int line) {
  Fiber& fiber = fibers[current];
  fiber.state = state;
  fiber.line = line;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    kernel(arguments);
    pause_at(DONE, 0);
  }
}

__attribute__((noinline)) void start(Fiber& fiber) {
  static ucontext_t context;
  if (!fiber.stack) {
    void* stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) siglongjmp(escape, NO_MEMORY);
    fiber.stack = stack;
  }
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack;
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, serve, 0);
  fiber.started = true;
  setcontext(&context);
}

__attribute__((noinline)) void switch_to(int thread) {
  current = thread;
  if (_setjmp(scheduler)) return;
  if (fibers[current].started) _longjmp(fibers[current].resume, 1);
  start(fibers[current]);
}

void require_together(int first, int end) {
  for (int thread = first; thread < end; ++thread)
    if (fibers[thread].state != fibers[first].state || fibers[thread].line != fibers[first].line)
      siglongjmp(escape, DIVERGED);
}

void on_fault(int signal) {
  if (launching) siglongjmp(escape, signal == SIGSEGV || signal == SIGBUS ? BAD_ADDRESS : TRAPPED);
  sigaction(signal, &displaced[signal], nullptr);  // Another thread's own fault, which now happens again.
}

size_t round_up(size_t count, size_t unit) { return (count + unit - 1) / unit * unit; }

}  // namespace

extern "C" {

struct Index { unsigned x, y, z; };
Index tw_thread, tw_block;
char* tw_dynamic_shared;

void* tw_map(size_t bytes);
void tw_unmap(char* data, size_t bytes);

void tw_barrier(int line) { pause_at(AT_BARRIER, line); }

int tw_lane() { return current % WARP; }

const void* tw_offer(const void* bytes, int count, int line) {
  void* own = fibers[current].offers[fibers[current].exchanges++ % 2];
  memcpy(own, bytes, count);
  pause_at(AT_SHUFFLE, line);
  return own;
}

const void* tw_offered(const void* own, int lane) { return (const char*)own + (lane - tw_lane()) * (long)sizeof(Fiber); }

unsigned long long tw_exchange(unsigned long long bits, int distance, int line) {
  const void* own = tw_offer(&bits, sizeof bits, line);
  return *(const unsigned long long*)tw_offered(own, tw_lane() ^ distance);
}

void tw_defer_copy(void* to, const void* from, int count, int given) {
  Copy copy = {to, {}, fibers[current].committed};
  memcpy(copy.bytes, from, given);
  memset(to, POISON, count);
  fibers[current].copies.push_back(copy);
}

void tw_close_copy_group() { ++fibers[current].committed; }

void tw_await_copies(int pending_groups) {
  Fiber& fiber = fibers[current];
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && copy->group < fiber.committed - pending_groups; ++copy)
    memcpy(copy->to, copy->bytes, VECTOR_BYTES);
  fiber.copies.erase(fiber.copies.begin(), copy);
}

static void run_block(const unsigned* shape, bool reversed) {
  const int threads = shape[0] * shape[1] * shape[2], warps = (threads + WARP - 1) / WARP;
  for (int thread = 0; thread < threads; ++thread) fibers[thread].exchanges = 0, fibers[thread].copies.clear();
  do {
    for (int count = 0; count < warps; ++count) {
      const int first = (reversed ? warps - 1 - count : count) * WARP;
      const int end = first + WARP < threads ? first + WARP : threads;
      do {
        for (int lane = first; lane < end; ++lane) {
          const unsigned thread = reversed ? first + end - 1 - lane : lane;
          tw_thread = {thread % shape[0], thread / shape[0] % shape[1], thread / shape[0] / shape[1]};
          switch_to(thread);
        }
        require_together(first, end);
        if (fibers[first].state == AT_SHUFFLE && end - first < WARP) siglongjmp(escape, DIVERGED);
      } while (fibers[first].state == AT_SHUFFLE);
    }
    require_together(0, threads);
  } while (fibers[0].state == AT_BARRIER);
}

// `sizes` are those of the grid, those of a block, and the bytes of dynamic shared memory. One launch runs at a time.
int tw_run(void (*entry)(void**), const unsigned* sizes, void** parameters, char* shared, char* shared_end) {
  if (!(tw_dynamic_shared = (char*)tw_map(sizes[6]))) return NO_MEMORY;
  kernel = entry;
  arguments = parameters;
  struct sigaction action = {};
  action.sa_handler = on_fault;
  for (int signal : FAULTS) sigaction(signal, &action, &displaced[signal]);
  launching = true;
  const int outcome = sigsetjmp(escape, 1);
  if (outcome == FINISHED) {
    bool reversed = false;
    for (tw_block.z = 0; tw_block.z < sizes[2]; ++tw_block.z)
      for (tw_block.y = 0; tw_block.y < sizes[1]; ++tw_block.y)
        for (tw_block.x = 0; tw_block.x < sizes[0]; ++tw_block.x, reversed = !reversed) {
          memset(shared, POISON, shared_end - shared);
          memset(tw_dynamic_shared, POISON, sizes[6]);
          run_block(sizes + 3, reversed);
        }
  } else {
    for (Fiber& fiber : fibers) fiber.started = false;
  }
  launching = false;
  tw_unmap(tw_dynamic_shared, sizes[6]);
  for (int signal : FAULTS) sigaction(signal, &displaced[signal], nullptr);
  return outcome;
}

// Poisoned memory that ends where a forbidden page begins, and has another before it. Null if there is none.
void* tw_map(size_t bytes) {
  const size_t page = getpagesize(), inside = round_up(bytes, page);
  char* start = (char*)mmap(nullptr, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  if (mprotect(start + page, inside, PROT_READ | PROT_WRITE)) {
    munmap(start, inside + 2 * page);
    return nullptr;
  }
  memset(start + page, POISON, inside);
  return start + page + inside - round_up(bytes, VECTOR_BYTES);
}

void tw_unmap(char* data, size_t bytes) {
  const size_t page = getpagesize(), inside = round_up(bytes, page);
  munmap(data + round_up(bytes, VECTOR_BYTES) - inside - page, inside + 2 * page);
}

}  // extern "C"
