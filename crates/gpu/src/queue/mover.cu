// Copies rows between a batch's block and persistent buffers. Each line of the table has the blocks
// of one x.

typedef unsigned long long u64;

struct Move {
    u64 to, to_pitch, from, from_pitch, rows, width;
};

template <typename Word> __device__ void copy(const Move move) {
    const u64 words = move.width / sizeof(Word), all = move.rows * words;
    for (u64 at = (u64)blockIdx.y * blockDim.x + threadIdx.x; at < all; at += (u64)gridDim.y * blockDim.x) {
        const u64 row = at / words, word = at % words;
        ((Word*)(move.to + row * move.to_pitch))[word] = ((const Word*)(move.from + row * move.from_pitch))[word];
    }
}

extern "C" __global__ void imbrex_move(const Move* table) {
    const Move move = table[blockIdx.x];
    if ((move.to | move.to_pitch | move.from | move.from_pitch | move.width) % 4 == 0) {
        copy<unsigned>(move);
    } else {
        copy<unsigned char>(move);
    }
}
