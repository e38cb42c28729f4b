// Finds the fastest way to serve a user's own table and indices.
#pragma once

#include "tests/bench/result.h"
#include "tests/bench/user_data.h"
#include "tests/bench/workbench.h"

namespace lutd::bench {

Cell CellOf(const UserData& data);

// Times lutd with each placement that the table can have. The workbench must have room for
// `CellOf(data)`.
Comparison Compare(Workbench& workbench, const UserData& data, bool with_baselines);

}  // namespace lutd::bench
