// The few things about a card that the rest of the library needs, without CUDA's headers.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace ferry {

int gpu_count();
inline bool gpu_available() { return gpu_count() > 0; }

// Why there is none, as a clause.
std::string why_no_gpu();

struct GpuInfo {
  std::string name;
  // 86 for sm_86.
  int architecture = 0;
  uint64_t memory = 0;

  // The GTX 16 series and its Quadro and MX kin are sm_75 without them.
  bool has_tensor_cores() const {
    for (const char* plain :
         {"GTX", "MX", " T400", " T500", " T550", " T600", " T1000", " T1200", " T2000"}) {
      if (name.find(plain) != std::string::npos) return false;
    }
    return architecture >= 70;
  }
};

GpuInfo gpu_info(c10::Device device);

// What tensors can still take: free memory, or less under a cap.
uint64_t gpu_memory_left(c10::Device device);
// What libtorch has taken from the driver, in use or not.
uint64_t gpu_memory_held(c10::Device device);
// The most that tensors have held at once.
uint64_t gpu_memory_peak(c10::Device device);
// Gives memory that no tensor uses back to the driver.
void release_gpu_cache();

// While it lives, tensors that would take more than `bytes` in all fail as out of memory.
class GpuMemoryCap {
 public:
  GpuMemoryCap(c10::Device device, uint64_t bytes);
  ~GpuMemoryCap();
  GpuMemoryCap(const GpuMemoryCap&) = delete;
  GpuMemoryCap& operator=(const GpuMemoryCap&) = delete;

 private:
  c10::Device device_;
  double previous_ = 1;
};

// Waits for the current stream. Does nothing for the CPU.
void synchronize(c10::Device device);

// While it lives, this thread works on a stream that can be captured, ordered after the stream
// before it and before whatever follows. Does nothing for the CPU.
class ComputeStream {
 public:
  explicit ComputeStream(c10::Device device);
  ~ComputeStream();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The GPU work of one call, recorded under a ComputeStream without being run.
class Graph {
 public:
  // Graphs that never run at once can share their scratch memory.
  explicit Graph(const std::function<void()>& work, const Graph* share_memory_with = nullptr);
  ~Graph();

  void replay();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Adds up how long the current stream stands idle between `begin` and `end`. The host's own
// waiting says nothing about that, because the host runs ahead of the GPU.
class StreamIdleClock {
 public:
  StreamIdleClock();
  ~StreamIdleClock();

  void begin();
  void end();
  // Since the last call. Waits for the stream.
  double take_seconds();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferry
