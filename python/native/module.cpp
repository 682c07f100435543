// ferry.lib._native. Its stubs are in _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <future>
#include <mutex>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/explain.h>
#include <ferry/data/listed_source.h>
#include <ferry/data/record_pixels.h>
#include <ferry/formats/graph_file.h>
#include <ferry/platform/overlap.h>
#include <ferry/platform/windows_path.h>

#include "native/batches.h"
#include "native/request.h"

namespace ferry::python {
namespace {
namespace nb = nanobind;

// Runs Python's signal handlers, and throws what they raise. The caller does not hold the GIL.
void check_signals() {
  const nb::gil_scoped_acquire with_gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Listing a slow drive can take minutes. After Ctrl-C, `work` goes on alone and its result is
// dropped.
template <class Work>
auto interruptibly(Work work) {
  const nb::gil_scoped_release without_gil;
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    check_signals();
  return result.get();
}

// Owns an object that has threads. A forked process lacks those, so it never destroys its copy.
template <class Object>
std::shared_ptr<Object> for_this_process(Object* object) {
  return {object, [process = getpid()](Object* owned) {
            if (getpid() == process) delete owned;
          }};
}

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// A file's name need not be UTF-8.
nb::str str_of(const std::string& text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::list list_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(str_of(text));
  return list;
}

void raise_in_python(const std::exception_ptr& failure, void* /*payload*/) {
  const auto raise = [](const char* kind, const Error& error) {
    const nb::object type = nb::module_::import_("ferry._errors").attr(kind);
    PyErr_SetObject(type.ptr(), type(str_of(error.what()), str_of(error.hint())).ptr());
  };
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

// Other extensions share nanobind's handlers, so Ferry turns only its own failures into Errors.
template <class Work>
auto explained(const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const nb::python_error&) {
    throw;
  } catch (const std::exception& failure) {
    throw explain(failure);
  }
}

nb::object to_python(const Array& array) {
  using Code = nb::dlpack::dtype_code;
  const Element element = array.element;
  const Code code = element == Element::int64      ? Code::Int
                    : element == Element::bfloat16 ? Code::Bfloat
                                                   : Code::Float;
  const uint8_t bits = element == Element::int64 ? 64 : element == Element::float32 ? 32 : 16;
  using Owner = std::shared_ptr<void>;
  const nb::capsule owner(new Owner(array.data),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const int kind = array.device < 0 ? nb::device::cpu::value : nb::device::cuda::value;
  return nb::ndarray<nb::array_api>(array.data.get(), array.shape.size(), array.shape.data(), owner,
                                    nullptr, {static_cast<uint8_t>(code), bits, 1}, kind,
                                    std::max(array.device, 0))
      .cast();
}

struct SourceHandle {
  std::shared_ptr<const Source> source;
};

template <class Open>
SourceHandle open_with(const nb::bytes& root, const FlatOptions& options, Open open) {
  SourceOptions wanted = Request(options).source;
  wanted.root = text_of(root);
  return {interruptibly([wanted, open = std::move(open)] {
    return explained([&] {
      if (!wanted.root.empty()) keep_cache_outside("the dataset", user_path(wanted.root));
      return for_this_process(new Source(open(wanted)));
    });
  })};
}

SourceHandle open_listed(const nb::bytes& root, const FlatOptions& options,
                         const std::vector<std::pair<nb::bytes, int32_t>>& samples,
                         size_t class_count) {
  std::vector<detail::ListedFile> files;
  files.reserve(samples.size());
  for (const auto& [path, label] : samples) files.push_back({text_of(path), label});
  return open_with(
      root, options, [files = std::move(files), class_count](const SourceOptions& wanted) {
        return detail::open_listed_source(wanted, files, std::vector<std::string>(class_count));
      });
}

// Python may call it from several threads, since no method holds the GIL.
class BatchesHandle {
 public:
  BatchesHandle(const SourceHandle& handle, const FlatOptions& options, bool of_val_split,
                bool shuffles, int processes_on_host, bool on_gpu, const std::string& dtype) {
    const Element element = dtype == "float16"    ? Element::float16
                            : dtype == "bfloat16" ? Element::bfloat16
                                                  : Element::float32;
    batches_ = interruptibly([=, source = handle.source, request = Request(options)]() mutable {
      return explained([&] {
        LoaderOptions& loader = request.loader;
        if (source->train->has_masks() && loader.masks.names.empty())
          loader.masks.names = source->classes;

        fit_to_data(loader, *source->train, source->val.get());
        return for_this_process(new Batches(of_val_split ? source->val : source->train,
                                            share_of_host(loader, processes_on_host, on_gpu),
                                            shuffles ? Split::training : Split::validation, on_gpu,
                                            element));
      });
    });
  }

  template <class Use>
  auto with(const Use& use) {
    const nb::gil_scoped_release without_gil;
    const std::lock_guard lock(mutex_);
    return explained([&] { return use(*batches_); });
  }

 private:
  std::shared_ptr<Batches> batches_;
  // A signal handler runs inside `next`, and may call this again.
  std::recursive_mutex mutex_;
};

nb::object next_batch(BatchesHandle& self, int device, std::optional<uintptr_t> stream) {
  int64_t position = 0;
  const std::optional<Arrays> arrays = self.with([&](Batches& batches) {
    auto next = batches.next({device, stream}, check_signals);
    position = batches.position();
    return next;
  });
  if (!arrays) return nb::none();
  nb::dict by_name;
  for (const auto& [name, array] : *arrays) by_name[name.c_str()] = to_python(array);
  return nb::make_tuple(position, by_name);
}

void define_source(nb::module_& module) {
  nb::class_<SourceHandle>(module, "Source")
      .def_static("open",
                  [](const nb::bytes& root, const FlatOptions& options) {
                    return open_with(root, options, open_source);
                  })
      .def_static("listed", open_listed)
      .def_prop_ro("classes",
                   [](const SourceHandle& self) { return list_of(self.source->classes); })
      .def_prop_ro("fingerprint", [](const SourceHandle& self) { return self.source->fingerprint; })
      .def("count",
           [](const SourceHandle& self, bool of_val_split) -> size_t {
             const auto& split = of_val_split ? self.source->val : self.source->train;
             return split ? split->size() : 0;
           })
      .def(
          "first_size",
          [](const SourceHandle& self) {
            Record record;
            self.source->train->read(0, record);
            const Size size = detail::header_of(record).upright_size();
            return std::pair(size.height, size.width);
          },
          nb::call_guard<nb::gil_scoped_release>());
}

void define_batches(nb::module_& module) {
  using Self = BatchesHandle;
  nb::class_<Self>(module, "Batches")
      .def(nb::init<const SourceHandle&, const FlatOptions&, bool, bool, int, bool,
                    const std::string&>())
      .def("share",
           [](Self& self, int rank, int processes) {
             return self.with([&](Batches& batches) {
               batches.share(rank, processes);
               return batches.feed().batches_per_epoch();
             });
           })
      .def("start",
           [](Self& self, int64_t epoch, int64_t batch) {
             self.with([&](Batches& batches) { batches.start(epoch, batch); });
           })
      .def("next", next_batch, nb::arg("device"), nb::arg("stream").none())
      .def("release_gpu_memory",
           [](Self& self) {
             return self.with([](Batches& batches) { return batches.release_gpu_memory(); });
           })
      .def("options",
           [](Self& self) {
             Request fitted;
             fitted.loader = self.with([](Batches& batches) { return batches.feed().options(); });
             return fitted.flat();
           })
      .def("mask_classes",
           [](Self& self) {
             return list_of(
                 self.with([](Batches& batches) { return batches.feed().options().masks.names; }));
           })
      .def("skipped_files", [](Self& self) {
        nb::dict reasons;
        for (const auto& [name, reason] :
             self.with([](Batches& batches) { return batches.feed().skipped_files(); })) {
          reasons[str_of(name)] = str_of(reason);
        }
        return reasons;
      });
}

}  // namespace
}  // namespace ferry::python

NB_MODULE(_native, module) {
  using namespace ferry::python;
  nanobind::register_exception_translator(raise_in_python);
  module.def("default_options", [] { return Request().flat(); });
  module.def("graph_operators", [] {
    return std::vector(ferry::graph_operators().begin(), ferry::graph_operators().end());
  });
  module.def("why_no_gpu", why_no_gpu_delivery);
  define_source(module);
  define_batches(module);
}
