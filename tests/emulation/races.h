// Finds data races. Kernels built with -fsanitize=thread report each read and write here.
//
// Two accesses to one place race unless both read, both are atomic or volatile, they are one
// thread's, or a barrier that both threads passed lies between them. Nothing orders two blocks.

#include <unordered_map>

namespace races {

struct Access {
    unsigned long long block, time;  // a time of 0 stands for no access
    unsigned thread;
};

// Of each Kind, the last access, and the last that did not precede its successor.
struct History { Access last[N_KINDS], other[N_KINDS]; };

std::unordered_map<const char*, History> global, shared;
unsigned long long block, now, block_met, lanes_met[1024][32];

void begin_launch() { global.clear(); }
void meet_block() { block_met = now++; }
void begin_block() { block++, now++, meet_block(), shared.clear(); }

// `lanes`, of the warp that starts at thread `first`, have met at __syncwarp.
void meet_warp(unsigned first, unsigned lanes) {
    for (unsigned a = 0; a < 32; a++)
        for (unsigned b = 0; b < 32; b++)
            if (lanes >> a & lanes >> b & 1) lanes_met[first + a][b] = now;
    now++;
}

bool precedes(const Access& access, unsigned thread) {
    if (!access.time) return true;
    if (access.block != block) return false;
    if (access.thread == thread || access.time <= block_met) return true;
    return access.thread / 32 == thread / 32 && access.time <= lanes_met[thread][access.thread % 32];
}

// Record an access, and return what is wrong with it, or null.
const char* record(const char* place, Kind kind, bool is_shared, unsigned thread) {
    History& history = (is_shared ? shared : global)[place];
    if (is_shared && kind != WRITE && !history.last[WRITE].time)
        return "shared memory is read before it is written";
    for (int held = 0; held < N_KINDS; held++) {
        if (!((held | kind) & WRITE) || held & kind & ATOMIC_READ) continue;
        if (!precedes(history.last[held], thread) || !precedes(history.other[held], thread))
            return is_shared ? "a race in shared memory" : "a race in global memory";
    }
    Access& last = history.last[kind];
    if (!precedes(last, thread)) history.other[kind] = last;
    last = {block, now, thread};
    return nullptr;
}

}  // namespace races
