#include <ferry/doctor/detail/nvidia.h>

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <array>

#include <ferry/doctor/detail/versions.h>

namespace ferry::doctor {
namespace {

// These libraries are never closed: they start threads that outlive any handle.
void* open_library(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_LOCAL); }

// Every function here returns 0 for success. Empty when the library lacks it.
template <class... Arguments>
std::optional<int> call(void* library, const char* name, Arguments... arguments) {
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) return std::nullopt;
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

void describe_card(void* driver, int index, Fields& answer) {
  constexpr int kCapabilityMajor = 75;
  constexpr int kCapabilityMinor = 76;
  const auto key = [&](const char* name) { return fmt::format("card.{}.{}", index, name); };
  int card = 0;
  if (call(driver, "cuDeviceGet", &card, index) != 0) return;
  std::array<char, 256> name{};
  if (call(driver, "cuDeviceGetName", name.data(), int{name.size() - 1}, card) == 0) {
    answer.set(key("name"), name.data());
  }
  Version capability;
  if (call(driver, "cuDeviceGetAttribute", &capability.major, kCapabilityMajor, card) == 0 &&
      call(driver, "cuDeviceGetAttribute", &capability.minor, kCapabilityMinor, card) == 0) {
    answer.set(key("capability"), capability.text());
  }
  size_t bytes = 0;
  if (call(driver, "cuDeviceTotalMem_v2", &bytes, card) == 0) answer.set(key("memory"), bytes);
}

}  // namespace

Fields ask_cuda_driver() {
  Fields answer;
  void* driver = open_library("libcuda.so.1");
  if (driver == nullptr) {
    answer.set("open_error", dlerror());
    return answer;
  }
  link_map* loaded = nullptr;
  if (dlinfo(driver, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0) {
    answer.set("library", loaded->l_name);
  }
  if (const auto result = call(driver, "cuInit", 0U)) answer.set("init", *result);
  int level = 0;
  if (call(driver, "cuDriverGetVersion", &level) == 0 && level > 0) {
    answer.set("cuda", Version::of_cuda(level).text());
  }
  int cards = 0;
  if (answer.number("init") != 0 || call(driver, "cuDeviceGetCount", &cards) != 0) return answer;
  answer.set("cards", cards);
  for (int index = 0; index < cards; ++index) describe_card(driver, index, answer);
  return answer;
}

std::string pci_address_of(int cuda_device) {
  void* driver = open_library("libcuda.so.1");
  int card = 0;
  std::array<char, 32> address{};
  const bool known =
      call(driver, "cuInit", 0U) == 0 && call(driver, "cuDeviceGet", &card, cuda_device) == 0 &&
      call(driver, "cuDeviceGetPCIBusId", address.data(), int{address.size() - 1}, card) == 0;
  return known ? address.data() : "";
}

Fields ask_loaded_cuda_libraries() {
  Fields answer;
  void* process = open_library(nullptr);
  int runtime = 0;
  if (call(process, "cudaRuntimeGetVersion", &runtime) == 0) {
    answer.set("cuda_runtime", Version::of_cuda(runtime).text());
  }
  if (void* function = dlsym(process, "cudnnGetVersion")) {
    answer.set("cudnn", Version::of_cudnn(reinterpret_cast<size_t (*)()>(function)()).text());
    answer.set("cudnn_library", library_holding(function));
  }
  return answer;
}

std::string library_holding(const void* code) {
  Dl_info found{};
  return dladdr(code, &found) != 0 && found.dli_fname != nullptr ? found.dli_fname : "";
}

Nvml::Nvml(const std::string& pci_address) {
  void* library = open_library("libnvidia-ml.so.1");
  if (library == nullptr) library = open_library("/usr/lib/wsl/lib/libnvidia-ml.so.1");
  if (call(library, "nvmlInit_v2") != 0) return;
  library_ = library;
  if (!pci_address.empty() &&
      call(library_, "nvmlDeviceGetHandleByPciBusId_v2", pci_address.c_str(), &card_) == 0) {
    return;
  }
  unsigned cards = 0;
  if (call(library_, "nvmlDeviceGetCount_v2", &cards) != 0 || cards != 1 ||
      call(library_, "nvmlDeviceGetHandleByIndex_v2", 0U, &card_) != 0) {
    card_ = nullptr;
  }
}

std::string Nvml::driver_version() const {
  std::array<char, 96> version{};
  const bool known = call(library_, "nvmlSystemGetDriverVersion", version.data(),
                          unsigned{version.size() - 1}) == 0;
  return known ? version.data() : "";
}

std::optional<Nvml::Memory> Nvml::memory() const {
  Memory bytes{};
  const bool known = card_ != nullptr &&
                     call(library_, "nvmlDeviceGetMemoryInfo", card_, &bytes) == 0 &&
                     bytes.total > 0 && bytes.used <= bytes.total;
  return known ? std::optional(bytes) : std::nullopt;
}

Nvml::Sample Nvml::sample() const {
  Sample sample;
  if (card_ == nullptr) return sample;
  struct {
    unsigned kernels, memory;
  } percent{};
  if (call(library_, "nvmlDeviceGetUtilizationRates", card_, &percent) == 0 &&
      percent.kernels <= 100) {
    sample.busy_fraction = percent.kernels / 100.0;
  }
  if (const auto bytes = memory()) {
    sample.used_bytes = bytes->used;
    sample.total_bytes = bytes->total;
  }
  unsigned value = 0;
  if (call(library_, "nvmlDeviceGetPowerUsage", card_, &value) == 0) sample.watts = value / 1000.0;
  if (call(library_, "nvmlDeviceGetTemperature", card_, 0, &value) == 0) sample.celsius = value;
  return sample;
}

}  // namespace ferry::doctor
