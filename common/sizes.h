// Arithmetic on sizes. It is written among the installed headers, because lutd::kernels needs it
// too, and is private there.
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
