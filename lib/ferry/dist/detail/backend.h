// What Ferry needs of c10d, without its headers.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include <ferry/dist/detail/socket.h>

namespace at {
class Tensor;
}

namespace ferry::detail {

// Keys and values on a server that every rank can reach.
class Store {
 public:
  // Given a listening socket, it also serves on that.
  Store(const std::string& host, int port, Socket listener = Socket());

  void set(const std::string& key, const std::string& value) const;
  std::optional<std::string> find(const std::string& key) const;

  struct Handle;
  const Handle& handle() const { return *handle_; }

 private:
  std::shared_ptr<Handle> handle_;
};

// A collective that has been started.
class Transfer {
 public:
  virtual ~Transfer() = default;
  // Whether the result is there, for the current stream. NCCL only makes that stream wait.
  virtual bool wait(std::chrono::milliseconds patience) = 0;
};

enum class Collective { sum, mean, max, broadcast };

class Backend {
 public:
  virtual ~Backend() = default;

  // In place on a contiguous tensor. A broadcast is from rank 0, and only NCCL has `mean`.
  virtual std::unique_ptr<Transfer> start(Collective what, const at::Tensor& tensor) = 0;

  // The rest is for NCCL. Returns once no other thread looks at earlier transfers.
  virtual void settle() {}
  // Ends kernels that wait for a dead rank. It may never return.
  virtual void abort() {}
  virtual void shut_down() {}
};

struct Membership {
  Store store;
  // Sets this group's keys apart from those of earlier ones.
  std::string token;
  int rank = 0;
  int size = 1;
};

// Both wait for all ranks. Gloo listens on `address`, unless GLOO_SOCKET_IFNAME says otherwise.
std::shared_ptr<Backend> connect_gloo(const Membership& member, const std::string& address);
std::shared_ptr<Backend> connect_nccl(const Membership& member, int card);

// Tells a GPU from all others, on any host. Empty where Ferry is built without NCCL.
std::string nccl_card_identity(int card);

}  // namespace ferry::detail
