#include <ferry/tensor/state.h>

#include <ATen/Context.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <array>
#include <cstring>

#include <ferry/base/error.h>
#include <ferry/base/log.h>

namespace ferry {
namespace {

constexpr std::array<std::pair<const char*, at::ScalarType>, 13> kTypes{{{"F64", at::kDouble},
                                                                         {"F32", at::kFloat},
                                                                         {"F16", at::kHalf},
                                                                         {"BF16", at::kBFloat16},
                                                                         {"I64", at::kLong},
                                                                         {"I32", at::kInt},
                                                                         {"I16", at::kShort},
                                                                         {"I8", at::kChar},
                                                                         {"U64", at::kUInt64},
                                                                         {"U32", at::kUInt32},
                                                                         {"U16", at::kUInt16},
                                                                         {"U8", at::kByte},
                                                                         {"BOOL", at::kBool}}};

// A copy into pageable memory would hold the driver's lock, and so stall the thread that trains.
void download(const at::Tensor& tensor, void* target) {
  constexpr int64_t kBytesAtOnce = 4 << 20;
  const at::Tensor bytes = tensor.contiguous().view(-1).view(at::kByte);
  const at::Tensor pinned = at::empty(kBytesAtOnce, at::dtype(at::kByte).pinned_memory(true));
  for (int64_t done = 0; done < bytes.numel(); done += kBytesAtOnce) {
    const at::Tensor part = bytes.slice(0, done, done + kBytesAtOnce);
    pinned.narrow(0, 0, part.numel()).copy_(part);
    std::memcpy(static_cast<char*>(target) + done, pinned.const_data_ptr(), part.numel());
  }
}

RawTensor raw_copy(const std::string& name, const at::Tensor& tensor) {
  for (const auto& [spelling, type] : kTypes) {
    if (type != tensor.scalar_type()) continue;
    const auto host = std::make_shared<at::Tensor>(at::empty(tensor.sizes(), type));
    if (tensor.is_cuda() && tensor.numel() > 1) {
      download(tensor.detach(), host->data_ptr());
    } else {
      host->copy_(tensor.detach());
    }
    return {.dtype = spelling,
            .shape = tensor.sizes().vec(),
            .bytes = {static_cast<const char*>(host->const_data_ptr()), host->nbytes()},
            .owner = host};
  }
  throw Error(c10::str("cannot save ", name, ": safetensors has no ", tensor.scalar_type()));
}

at::ScalarType type_of(const RawTensor& raw) {
  for (const auto& [spelling, type] : kTypes) {
    if (raw.dtype == spelling) return type;
  }
  throw InputError("tensors of type " + raw.dtype + " are not supported");
}

// For reading only. It is a copy where a file has not aligned the bytes.
at::Tensor view_of(const RawTensor& raw) {
  const at::ScalarType type = type_of(raw);
  char* const bytes = const_cast<char*>(raw.bytes.data());
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes) % at::elementSize(type) == 0;
  return is_aligned && !raw.bytes.empty() ? at::from_blob(bytes, raw.shape, type) : tensor_of(raw);
}

std::vector<std::pair<std::string, at::Generator>> generators(at::Device device) {
  std::vector<std::pair<std::string, at::Generator>> named;
  named.emplace_back("random/cpu", at::globalContext().defaultGenerator(at::kCPU));
  if (device.is_cuda()) {
    named.emplace_back("random/cuda", at::globalContext().defaultGenerator(device));
  }
  return named;
}

}  // namespace

RawTensors snapshot(const NamedTensors& tensors, const std::string& prefix) {
  RawTensors raw;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.defined()) raw[prefix + name] = raw_copy(name, tensor);
  }
  return raw;
}

at::Tensor tensor_of(const RawTensor& raw) {
  at::Tensor tensor = at::empty(raw.shape, type_of(raw));
  if (tensor.nbytes() > 0) std::memcpy(tensor.data_ptr(), raw.bytes.data(), tensor.nbytes());
  return tensor;
}

void restore(const NamedTensors& tensors, const RawTensors& saved, const std::string& prefix) {
  const c10::NoGradGuard no_grad;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) continue;
    const auto found = saved.find(prefix + name);
    const char* hint = "use the model and optimizer that it was saved from";
    if (found == saved.end())
      throw InputError(c10::str("the saved state lacks ", prefix, name), hint);
    if (tensor.sizes() != at::IntArrayRef(found->second.shape)) {
      throw InputError(
          c10::str(prefix, name, " was saved with the shape ", at::IntArrayRef(found->second.shape),
                   ", and now has ", tensor.sizes()),
          hint);
    }
  }
  for (const auto& [name, tensor] : tensors) {
    if (tensor.defined()) tensor.copy_(view_of(saved.at(prefix + name)));
  }
}

bool has_nan(const NamedTensors& tensors) {
  std::vector<at::Tensor> floats;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.defined() && tensor.is_floating_point()) floats.push_back(tensor.detach());
  }
  // A sum of absolute values is NaN only if one of them is, and takes few kernels.
  return !floats.empty() && at::stack(at::_foreach_norm(floats, 1)).isnan().any().item<bool>();
}

RawTensors snapshot_generators(at::Device device) {
  RawTensors raw;
  for (const auto& [name, generator] : generators(device)) {
    raw[name] = raw_copy(name, generator.get_state());
  }
  return raw;
}

void restore_generators(at::Device device, const RawTensors& saved) {
  for (auto& [name, generator] : generators(device)) {
    // A run may move between the CPU and a GPU.
    if (saved.contains(name)) generator.set_state(tensor_of(saved.at(name)));
  }
}

SeededGenerators::SeededGenerators(at::Device device, uint64_t seed)
    : device_(device), before_(snapshot_generators(device)) {
  for (auto& [name, generator] : generators(device)) generator.set_current_seed(seed);
}

SeededGenerators::~SeededGenerators() {
  try {
    restore_generators(device_, before_);
  } catch (const std::exception& failure) {
    // The GPU has failed, and that error is already on its way.
    log::debug(failure.what());
  }
}

}  // namespace ferry
