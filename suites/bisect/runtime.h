// Stands in for the CUDA and the HIP runtime, so that a reproducer runs on the host: each thread
// of a block is a thread, and each block runs after the last.
#include <barrier>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <thread>
#include <vector>

struct dim3 {
    unsigned x;
    dim3(unsigned x) : x(x) {}
};

namespace stand_in {

struct Block {
    unsigned index, threads;
    std::barrier<> all;
    std::deque<std::barrier<>> waves;
    alignas(16) unsigned char shared[48 << 10], mail[1024][16];
};

inline Block* block;
inline thread_local unsigned thread;

inline int launch(const void* kernel, dim3 blocks, dim3 threads, void** arguments, size_t, int) {
    for (unsigned index = 0; index < blocks.x; index++) {
        block = new Block{index, threads.x, std::barrier<>(threads.x)};
        for (unsigned wave = 0; wave < threads.x / WAVE_SIZE; wave++) block->waves.emplace_back(WAVE_SIZE);
        std::vector<std::jthread> running;
        for (unsigned id = 0; id < threads.x; id++) {
            running.emplace_back([=] {
                thread = id;
                ((void (*)(const void*))kernel)(*(void**)arguments[0]);
            });
        }
        running.clear();
        delete block;
    }
    return 0;
}

template <class T> T exchange(T value, unsigned lane) {
    memcpy(block->mail[thread], &value, sizeof value);
    block->waves[thread / WAVE_SIZE].arrive_and_wait();
    memcpy(&value, block->mail[thread / WAVE_SIZE * WAVE_SIZE + lane % WAVE_SIZE], sizeof value);
    block->waves[thread / WAVE_SIZE].arrive_and_wait();
    return value;
}

}  // namespace stand_in

#define RUNTIME(gpu)                                                                           \
    enum gpu##Error_t { gpu##Success };                                                        \
    enum { gpu##MemcpyHostToDevice, gpu##MemcpyDeviceToHost };                                 \
    inline const char* gpu##GetErrorString(int) { return "no error"; }                         \
    inline auto gpu##Malloc(void** at, size_t bytes) { return *at = malloc(bytes), gpu##Success; } \
    inline auto gpu##Free(void* at) { return free(at), gpu##Success; }                         \
    inline auto gpu##DeviceSynchronize() { return gpu##Success; }                              \
    inline auto gpu##Memcpy(void* to, const void* from, size_t bytes, int) {                   \
        return memcpy(to, from, bytes), gpu##Success;                                          \
    }                                                                                          \
    auto gpu##LaunchKernel(auto... all) { return stand_in::launch(all...), gpu##Success; }

RUNTIME(cuda)
RUNTIME(hip)
