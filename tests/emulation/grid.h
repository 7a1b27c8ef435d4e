// What a running kernel and the scheduler in grid.cpp share.

#define EMULATED_EXPORT extern "C" __attribute__((visibility("default")))

struct dim3 { unsigned x, y, z; };

struct Emulated {
    dim3 thread, block, block_size, grid_size;
    unsigned lane;
    void* shared;
    // Wait for the block's live threads; return how many of them voted.
    int (*meet_block)(bool vote);
    // Wait for the live lanes of `mask`; return each lane's value, and in `present` who came.
    const unsigned long long* (*meet_warp)(unsigned mask, unsigned long long, unsigned* present);
};
