// What a running kernel and the scheduler in grid.cpp share.

#define EMULATED_EXPORT extern "C" __attribute__((visibility("default")))

struct dim3 { unsigned x, y, z; };

enum Kind { READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, N_KINDS };

struct Emulated {
    dim3 thread, block, block_size, grid_size;
    unsigned lane;
    char *shared, *statics, *statics_end;  // dynamic shared memory, and the bounds of the static
    // Wait for the block's live threads; return how many of them voted.
    int (*meet_block)(bool vote);
    // Wait for the live lanes of `mask`; return each lane's value, and who came. With `true`, the
    // meeting also orders their reads and writes.
    const unsigned long long* (*meet_warp)(unsigned mask, unsigned long long, unsigned*, bool);
    // Tell the search for races of an access.
    void (*touch)(const void* address, unsigned long size, Kind);
};
