// Arithmetic on sizes. lutd::kernels needs it too, so it is defined in its private headers. Other
// code includes this file instead.
#pragma once

#include "lutd/detail/sizes.h"

namespace lutd {

// NOLINTBEGIN(misc-unused-using-decls)
using detail::CeilDiv;
using detail::kGiB;
using detail::kKiB;
using detail::kMiB;
using detail::RoundUp;
using detail::SaturatingAdd;
using detail::SaturatingMultiply;
// NOLINTEND(misc-unused-using-decls)

}  // namespace lutd
