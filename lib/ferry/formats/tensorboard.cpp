#include <ferry/formats/tensorboard.h>

#include <protozero/pbf_writer.hpp>

#include <bit>

namespace ferry {
namespace {

// Field numbers, from TensorFlow's event.proto and summary.proto.
enum EventField : uint32_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };
enum SummaryField : uint32_t { kValue = 1 };
enum ValueField : uint32_t { kTag = 1, kSimpleValue = 2 };

// CRC-32C, masked as TFRecord wants it.
uint32_t checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string record_of(const std::string& event) {
  const std::string length = bytes_of<uint64_t>(event.size());
  return length + bytes_of(checksum(length)) + event + bytes_of(checksum(event));
}

}  // namespace

std::string tensorboard_header(double time) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(kWallTime, time);
  event.add_string(kFileVersion, "brain.Event:2");
  return record_of(bytes);
}

std::string tensorboard_scalars(double time, int64_t step,
                                const std::map<std::string, double>& scalars) {
  std::string bytes;
  {
    protozero::pbf_writer event(bytes);
    event.add_double(kWallTime, time);
    event.add_int64(kStep, step);
    protozero::pbf_writer summary(event, kSummary);
    for (const auto& [tag, scalar] : scalars) {
      protozero::pbf_writer value(summary, kValue);
      value.add_string(kTag, tag);
      value.add_float(kSimpleValue, static_cast<float>(scalar));
    }
  }
  return record_of(bytes);
}

}  // namespace ferry
