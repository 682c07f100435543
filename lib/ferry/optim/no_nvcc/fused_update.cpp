#include <ferry/optim/update.h>

namespace ferry {

std::unique_ptr<FusedUpdate> FusedUpdate::make(const UpdateState&) { return nullptr; }

}  // namespace ferry
