// Interpolates at a picture's pixels, where the input or the output is a PNG.
#pragma once

#include "absl/status/statusor.h"
#include "lutd/client.h"

namespace lutd::lutctl {

struct PngEnds {
  bool input = false;   // The points came from a PNG, so they may be grey, or have alpha.
  bool output = false;  // The result must suit a PNG.
};

// Alpha does not go through the table, and is the result's last channel.
absl::StatusOr<Tensor> InterpPicture(const Client& client, InterpRequest request, PngEnds png);

}  // namespace lutd::lutctl
