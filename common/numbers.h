// Numbers whose dtype is known only at run time. lutd::kernels needs them too, so they are defined
// in its private headers. Other code includes this file instead.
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
