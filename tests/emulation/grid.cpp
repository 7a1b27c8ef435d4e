// Runs a launch one block at a time. Each thread is a fiber that runs until it ends or must wait.

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

namespace {

enum State { READY, AT_BLOCK, AT_WARP, DONE };
using Entry = void (*)(Emulated*, void**);

constexpr unsigned STACK_BYTES = 1 << 17;

struct Fiber {
    void* resume[5];
    bool started, orders;
    State state;
    unsigned mask, present;
    unsigned long long offered;
} fibers[1024];

Emulated emulated;
Entry entry;
void** arguments;
void* scheduler[5];
unsigned current, n_threads;
int votes;
const char* problem;
unsigned long long exchanged[1024];
alignas(16) char shared[48 << 10];
char* const stacks = (char*)malloc(1024ul * STACK_BYTES);

// swapcontext makes a system call each time, so it only starts a fiber; these switch afterwards.
__attribute__((noinline)) void jump(void** target) { __builtin_longjmp(target, 1); }

__attribute__((noinline)) void pause(State state) {
    fibers[current].state = state;
    if (!__builtin_setjmp(fibers[current].resume)) jump(scheduler);
}

void serve() {
    for (;;) {
        entry(&emulated, arguments);
        pause(DONE);
    }
}

__attribute__((noinline)) void start(Fiber& fiber) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + (size_t)current * STACK_BYTES;
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, serve, 0);
    fiber.started = true;
    setcontext(&context);
}

__attribute__((noinline)) void run(unsigned thread) {
    const dim3 size = emulated.block_size;
    current = thread;
    emulated.thread = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
    emulated.lane = thread % 32;
    if (__builtin_setjmp(scheduler)) return;
    if (fibers[current].started) jump(fibers[current].resume);
    start(fibers[current]);
}

int meet_block(bool vote) {
    fibers[current].offered = vote;
    pause(AT_BLOCK);
    return votes;
}

const unsigned long long* meet_warp(
    unsigned mask, unsigned long long own, unsigned* present, bool orders
) {
    if (!(mask >> current % 32 & 1)) problem = "a lane made a warp call whose mask leaves it out";
    fibers[current].mask = mask, fibers[current].orders = orders;
    fibers[current].offered = own;
    pause(AT_WARP);
    *present = fibers[current].present;
    return exchanged + current / 32 * 32;
}

bool lies_in(const char* place, const void* start, size_t size) {
    return size_t(place - (const char*)start) < size;
}

void touch(const void* address, unsigned long size, Kind kind) {
    const char* first = (const char*)address;
    if (lies_in(first, stacks + (size_t)current * STACK_BYTES, STACK_BYTES)) return;
    const size_t n_statics = emulated.statics_end - emulated.statics;
    const bool is_shared =
        lies_in(first, shared, sizeof shared) || lies_in(first, emulated.statics, n_statics);
    for (const char* place = first; place < first + size && !problem; place += 4)
        problem = races::record(place, kind, is_shared, current);
}

// Release the lanes that wait with `thread`, if all have come.
bool release_warp(unsigned thread) {
    const unsigned first = thread / 32 * 32, mask = fibers[thread].mask;
    unsigned present = 0;
    for (unsigned lane = 0; lane < 32 && first + lane < n_threads; lane++) {
        const Fiber& other = fibers[first + lane];
        if (!(mask >> lane & 1) || other.state == DONE) continue;
        if (other.state != AT_WARP || other.mask != mask) return false;
        present |= 1u << lane;
    }
    for (unsigned lane = 0; lane < 32; lane++) {
        if (!(present >> lane & 1)) continue;
        Fiber& other = fibers[first + lane];
        exchanged[first + lane] = other.offered;
        other.present = present;
        other.state = READY;
    }
    if (fibers[thread].orders) races::meet_warp(first, present);
    return true;
}

void run_block(bool backwards) {
    for (unsigned t = 0; t < n_threads; t++) fibers[t].state = READY;
    races::begin_block();
    while (!problem) {
        for (unsigned turn = 0; turn < n_threads; turn++) {
            const unsigned t = backwards ? n_threads - 1 - turn : turn;
            if (fibers[t].state == READY) run(t);
        }
        backwards = !backwards;
        bool released = false, stuck = false, waiting = false;
        for (unsigned t = 0; t < n_threads; t++) {
            if (fibers[t].state == AT_WARP) (release_warp(t) ? released : stuck) = true;
            waiting |= fibers[t].state == AT_BLOCK;
        }
        if (released) continue;
        if (stuck) problem = "deadlock: a warp call waits for a lane that waits elsewhere";
        if (!waiting) return;
        votes = 0;
        races::meet_block();
        for (unsigned t = 0; t < n_threads; t++) {
            if (fibers[t].state != AT_BLOCK) continue;
            votes += fibers[t].offered;
            fibers[t].state = READY;
        }
    }
}

}  // namespace

// Return what went wrong, or null.
EMULATED_EXPORT const char* run_grid(Entry kernel, void** values, dim3* grid, dim3* block) {
    entry = kernel, arguments = values, problem = nullptr;
    emulated = {{}, {}, *block, *grid, 0, shared, nullptr, nullptr, meet_block, meet_warp, touch};
    races::begin_launch();
    n_threads = block->x * block->y * block->z;
    memset(shared, 0x7f, sizeof shared);
    // Odd blocks go first, and threads in either direction, since a device promises no order.
    const unsigned long long n_blocks = 1ull * grid->x * grid->y * grid->z;
    for (unsigned long long turn = 0; turn < n_blocks && !problem; turn++) {
        const auto b = turn < n_blocks / 2 ? 2 * turn + 1 : 2 * (n_blocks - 1 - turn);
        const unsigned x = b % grid->x, y = b / grid->x % grid->y, z = b / grid->x / grid->y;
        emulated.block = {x, y, z};
        run_block(b % 3 == 0);
    }
    if (problem) memset(fibers, 0, sizeof fibers);  // they stopped inside the kernel
    return problem;
}
