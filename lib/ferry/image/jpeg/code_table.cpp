#include <ferry/image/jpeg/code_table.h>

#include <algorithm>

namespace ferry::jpeg {
namespace {

constexpr uint32_t kWindows = 1 << kWindowBits;

bool fill_codes(const HuffmanTable& source, int largest_symbol, CodeTable& table) {
  std::ranges::copy(source.symbols, table.code.symbols);
  std::ranges::fill(table.first, 0);
  uint32_t next = 0;
  size_t symbol = 0;
  for (int length = 1; length <= kLongestCode; ++length, next *= 2) {
    const int count = source.counts[length - 1];
    if (next + count >= 1U << length || symbol + count > std::size(source.symbols)) return false;
    table.code.offsets[length - 1] = symbol - next;
    for (int i = 0; i < count; ++i, ++next, ++symbol) {
      if (source.symbols[symbol] > largest_symbol) return false;
      if (length > kWindowBits) continue;
      std::fill_n(table.first + (next << (kWindowBits - length)), 1 << (kWindowBits - length),
                  length << 8 | source.symbols[symbol]);
    }
    table.code.limits[length - 1] = next << (kLongestCode - length);
  }
  return true;
}

// Goes on with AC symbols after the first `bits` of the window.
Leap leap_through(uint32_t window, int bits, int coefficients, const CodeTable& ac) {
  while (bits < kWindowBits && coefficients < Leap::kEndsBlock) {
    const Symbol symbol{ac.first[(window << bits) % kWindows]};
    if (!symbol.is_valid() || bits + symbol.code_bits() > kWindowBits ||
        coefficients + symbol.coefficients() >= kCoefficients) {
      break;
    }
    bits += symbol.bits();
    coefficients += symbol.ends_block() ? Leap::kEndsBlock : symbol.coefficients();
  }
  return {static_cast<uint8_t>(bits),
          static_cast<uint8_t>(bits == 0 ? kCoefficients : coefficients)};
}

}  // namespace

bool CodeTables::set(const HuffmanTable& dc_table, const HuffmanTable& ac_table) {
  if (source_ == std::pair(dc_table, ac_table)) return true;
  source_.reset();
  if (!fill_codes(dc_table, 15, dc) || !fill_codes(ac_table, 255, ac)) return false;
  for (uint32_t window = 0; window < kWindows; ++window) {
    const Symbol first{dc.first[window]};
    dc.leaps[window] =
        first.is_valid() ? leap_through(window, first.bits(), 1, ac) : Leap{0, kCoefficients};
    ac.leaps[window] = leap_through(window, 0, 0, ac);
  }
  source_ = {dc_table, ac_table};
  return true;
}

}  // namespace ferry::jpeg
