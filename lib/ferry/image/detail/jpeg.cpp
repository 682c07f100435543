// clang-format off
#include <cstdio>  // jpeglib.h needs FILE.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <cstring>
#include <string>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>
#include <ferry/image/detail/exif.h>
#include <ferry/image/jpeg/packer.h>

namespace ferry::detail {
namespace {

// Each scan of a progressive file costs a pass over the image; encoders write about ten.
constexpr int kMaxScans = 500;
// Chroma is interpolated from its neighbours, so the edges of a partial decode are not exact.
constexpr int kMargin = 8;
constexpr int kExifMarker = JPEG_APP0 + 1;

[[noreturn]] void throw_jpeg_error(j_common_ptr state) {
  if (state->err->msg_code == JERR_BAD_PRECISION) {
    throw InputError("a 12-bit JPEG, which Ferry cannot read");
  }
  char message[JMSG_LENGTH_MAX];
  state->err->format_message(state, message);
  throw InputError(std::string("a damaged JPEG: ") + message);
}

void limit_scans(j_common_ptr state) {
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > kMaxScans) {
    throw InputError("a JPEG with more than " + std::to_string(kMaxScans) + " scans");
  }
}

// Adobe's CMYK, the only kind in use, is stored inverted.
void cmyk_to_rgb(const uint8_t* cmyk, int64_t pixels, uint8_t* rgb) {
  for (int64_t i = 0; i < pixels; ++i, cmyk += 4) {
    const int black = cmyk[3];
    for (int c = 0; c < 3; ++c) *rgb++ = (cmyk[c] * black + 127) / 255;
  }
}

template <class Table, size_t Count>
const Table* table_at(Table* const (&tables)[Count], int number) {
  return static_cast<size_t>(number) < Count ? tables[number] : nullptr;
}

jpeg::HuffmanTable copy_of(const JHUFF_TBL& table) {
  jpeg::HuffmanTable copy;
  std::copy_n(table.bits + 1, std::size(copy.counts), copy.counts);
  std::ranges::copy(table.huffval, copy.symbols);
  return copy;
}

class JpegReader {
 public:
  JpegReader() {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = throw_jpeg_error;
    errors_.emit_message = note_warning;
    state_.client_data = this;
    jpeg_create_decompress(&state_);
    progress_.progress_monitor = limit_scans;
    state_.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&state_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  JpegHeader open(Bytes file) {
    jpeg_mem_src(&state_, file.data(), file.size());
    jpeg_save_markers(&state_, kExifMarker, 0xFFFF);
    jpeg_read_header(&state_, TRUE);
    JpegHeader header{{checked_image_size(state_.image_width, state_.image_height)},
                      state_.num_components > 1};
    for (auto* marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      if (marker->data_length > 6 && std::memcmp(marker->data, "Exif", 4) == 0) {
        header.orientation = exif_orientation({marker->data, marker->data_length});
        break;
      }
    }
    return header;
  }

  // Follows `open`.
  std::optional<jpeg::Scan> scan(int orientation) {
    const bool is_grey = state_.jpeg_color_space == JCS_GRAYSCALE;
    if (!is_grey && state_.jpeg_color_space != JCS_YCbCr) return std::nullopt;
    if (!is_ordinary() || state_.data_precision != 8 || state_.Ss != 0) return std::nullopt;
    const jpeg_component_info& luma = state_.comp_info[0];
    jpeg::Scan scan{.frame = {.width = static_cast<uint16_t>(state_.image_width),
                              .height = static_cast<uint16_t>(state_.image_height),
                              .restart_interval = static_cast<uint16_t>(state_.restart_interval),
                              .components = static_cast<uint8_t>(state_.num_components),
                              // A lone component is stored block by block, whatever it claims.
                              .luma_across = static_cast<uint8_t>(is_grey ? 1 : luma.h_samp_factor),
                              .luma_down = static_cast<uint8_t>(is_grey ? 1 : luma.v_samp_factor),
                              .orientation = static_cast<uint8_t>(orientation)},
                    .data = {state_.src->next_input_byte, state_.src->bytes_in_buffer}};
    for (int c = 0; c < state_.num_components; ++c) {
      const jpeg_component_info& plane = state_.comp_info[c];
      const JQUANT_TBL* quantisers = table_at(state_.quant_tbl_ptrs, plane.quant_tbl_no);
      const JHUFF_TBL* dc = table_at(state_.dc_huff_tbl_ptrs, plane.dc_tbl_no);
      const JHUFF_TBL* ac = table_at(state_.ac_huff_tbl_ptrs, plane.ac_tbl_no);
      if (state_.cur_comp_info[c] != &plane || !quantisers || !dc || !ac) return std::nullopt;
      for (int i = 0; i < jpeg::kCoefficients; ++i) {
        scan.quantisers[c][i] = static_cast<int16_t>(quantisers->quantval[jpeg::place_in_block(i)]);
      }
      if (c < 2) {
        scan.tables[2 * c] = copy_of(*dc);
        scan.tables[2 * c + 1] = copy_of(*ac);
      } else if (scan.tables[2] != copy_of(*dc) || scan.tables[3] != copy_of(*ac)) {
        return std::nullopt;
      }
    }
    return scan;
  }

  ImageView read(JpegPortion portion, Image& storage) {
    // Whether a file is readable must not depend on the part asked for. One that lacks its end
    // marker is therefore decoded whole, to learn whether any pixels are missing.
    const bool may_be_cut = !has_end_marker();
    const bool in_part = !may_be_cut && is_ordinary();
    state_.scale_denom = portion.reduction;
    jpeg_start_decompress(&state_);

    const Rect region = portion.region;
    JDIMENSION left = 0;
    JDIMENSION top = 0;
    JDIMENSION bottom = state_.output_height;
    if (in_part) {
      left = std::max(0, region.x - kMargin);
      JDIMENSION width =
          std::min<JDIMENSION>(state_.output_width, region.x + region.width + kMargin) - left;
      jpeg_crop_scanline(&state_, &left, &width);
      top = region.y > 0 ? jpeg_skip_scanlines(&state_, region.y) : 0;
      bottom = region.y + region.height;
    }
    const ImageView rows = read_rows(static_cast<int>(bottom - top), storage);
    if (may_be_cut && (ran_out_ || state_.arith_code || state_.progressive_mode)) {
      throw InputError("a JPEG that is cut short");
    }
    return rows.part({region.x - static_cast<int>(left), region.y - static_cast<int>(top),
                      region.width, region.height});
  }

 private:
  static void note_warning(j_common_ptr state, int /*level*/) {
    if (state->err->msg_code == JWRN_HIT_MARKER) {
      static_cast<JpegReader*>(state->client_data)->ran_out_ = true;
    }
  }

  // One Huffman scan at 4:4:4, 4:2:2 or 4:2:0. Of others, a part saves little, and libjpeg-turbo
  // gets some wrong (4:1:0 when scaled).
  bool is_ordinary() {
    for (int c = 0; c < state_.num_components; ++c) {
      const jpeg_component_info& plane = state_.comp_info[c];
      if (plane.h_samp_factor > (c == 0 ? 2 : 1) || plane.v_samp_factor > plane.h_samp_factor) {
        return false;
      }
    }
    return !jpeg_has_multiple_scans(&state_) && !state_.arith_code;
  }

  bool has_end_marker() const {
    const uint8_t* scans = state_.src->next_input_byte;
    for (size_t end = state_.src->bytes_in_buffer; end >= 2; --end) {
      if (scans[end - 1] == JPEG_EOI && scans[end - 2] == 0xFF) return true;
    }
    return false;
  }

  ImageView read_rows(int count, Image& storage) {
    const Size size{static_cast<int>(state_.output_width), count};
    const int channels = state_.output_components;
    if (channels != 1 && channels != 3 && channels != 4) {
      throw InputError("a JPEG with " + std::to_string(channels) + " channels");
    }
    uint8_t* pixels = storage.reshape(size, channels);
    std::vector<JSAMPROW> rows(count);
    for (int y = 0; y < count; ++y) rows[y] = pixels + y * storage.view().stride;
    for (int done = 0; done < count;) {
      const auto read = static_cast<int>(jpeg_read_scanlines(&state_, &rows[done], count - done));
      if (read == 0) throw InputError("a JPEG that is cut short");
      done += read;
    }
    if (channels != 4) return storage.view();
    cmyk_to_rgb(pixels, size.area(), pixels);
    return ImageView::packed(pixels, size, 3);
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  bool ran_out_ = false;
};

}  // namespace

JpegHeader read_jpeg_header(Bytes file) { return JpegReader().open(file); }

ImageView read_jpeg(Bytes file, const std::function<JpegPortion(const JpegHeader&)>& choose,
                    Image& storage) {
  JpegReader reader;
  return reader.read(choose(reader.open(file)), storage);
}

}  // namespace ferry::detail

std::optional<ferry::jpeg::Scan> ferry::jpeg::find_scan(std::span<const uint8_t> file) {
  if (!detail::is_jpeg(file)) return std::nullopt;
  detail::JpegReader reader;
  return reader.scan(reader.open(file).orientation);
}
