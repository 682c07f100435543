#include <ferry/base/error.h>
#include <ferry/dist/detail/backend.h>

namespace ferry::detail {

std::shared_ptr<Backend> connect_nccl(const Membership& /*member*/, int /*card*/) {
  throw Error("Ferry was built without NCCL");
}

std::string nccl_card_identity(int /*card*/) { return {}; }

}  // namespace ferry::detail
