#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <ferry/run/options.h>

namespace ferry {

/// `automatic` becomes fp16 on a card with tensor cores, and fp32 elsewhere. One that the card
/// lacks is an InputError.
Precision resolve_precision(Precision asked, c10::Device device);

/// The type that autocast computes in, and that inputs best arrive in.
c10::ScalarType dtype_of(Precision precision);

}  // namespace ferry
