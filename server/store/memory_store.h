// The store that forgets everything when the daemon ends.
#pragma once

#include <memory>

#include "server/store/store.h"

namespace lutd {

// Starts empty, at generation 0, with a fresh catalog id. It keeps no table data: the masters in
// device memory are the only copies.
std::unique_ptr<Store> MakeMemoryStore();

}  // namespace lutd
