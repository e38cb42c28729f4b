#pragma once
#include "lutd/detail/lookup/lookup.h"
namespace lutd::resident {
using detail::kVectorBytes;
}
