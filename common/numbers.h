// Numbers whose dtype is known only at run time. They are written among the installed headers,
// because lutd::kernels needs them too, and are private there.
#pragma once

#include "lutd/detail/narrow_floats.h"
#include "lutd/detail/number_type.h"

namespace lutd {

// NOLINTBEGIN(misc-unused-using-decls)
using detail::IndexValue;
using detail::IsNarrowFloat;
using detail::Narrow;
using detail::NumberType;
using detail::Widen;
// NOLINTEND(misc-unused-using-decls)

}  // namespace lutd
