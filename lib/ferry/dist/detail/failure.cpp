#include <ferry/dist/detail/failure.h>

#include <ferry/base/error.h>
#include <ferry/dist/packet.h>

namespace ferry::detail {
namespace {

constexpr size_t kMostTextBytes = 8 << 10;

}  // namespace

Failure Failure::of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Stopped& stop) {
    return {Kind::stop, stop.signal(), stop.what(), stop.hint()};
  } catch (const InputError& error) {
    return {Kind::input, 0, error.what(), error.hint()};
  } catch (const Error& error) {
    return {Kind::error, 0, error.what(), error.hint()};
  } catch (const std::exception& error) {
    // libtorch appends a stack trace.
    const std::string message = error.what();
    return {.message = message.substr(0, message.find("\nException raised from"))};
  } catch (...) {
    return {.message = "an exception of unknown type"};
  }
}

Failure Failure::decode(std::string_view bytes) {
  Failure failure;
  PacketReader(bytes).get(failure.kind, failure.signal, failure.message, failure.hint);
  return failure;
}

Failure Failure::loss_of(int rank, const std::string& how) {
  return {.message = "rank " + std::to_string(rank) + " " + how + ", so all ranks stop",
          .hint = "start them all again, and resume from the last checkpoint (--resume)"};
}

std::string Failure::encode() const {
  return pack(kind, signal, message.substr(0, kMostTextBytes), hint.substr(0, kMostTextBytes));
}

Failure Failure::on_rank(int rank) const {
  return {kind, signal, "on rank " + std::to_string(rank) + ": " + message, hint};
}

void Failure::raise() const {
  if (kind == Kind::stop) throw Stopped(signal, hint);
  if (kind == Kind::input) throw InputError(message, hint);
  throw Error(message, hint);
}

}  // namespace ferry::detail
